environments: {type: str, shortform: -E, help: variables for both sides}
exclusion_file: {type: str, shortform: -f, help: patterns of commands to skip}
binpath: {type: str, shortform: -p, help: where the programs are}
oob_address_exchange: {type: boolean, shortform: -b, help: meet out of band}
timeout: {type: int, shortform: -T, default: 200, help: seconds for a test}
