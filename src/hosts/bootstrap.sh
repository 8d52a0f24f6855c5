# Finds or stores the agent, and becomes it. bootstrap.rs holds the other half of the dialogue.
#
# This is sent as one line in single quotes, through whatever login shell the user has. So each
# line ends as if the next were joined to it, and there is no single quote, backslash or "!".
#
# There are no heartbeats yet, so a cut network is noticed by $limit, which bootstrap.rs sets.
echo; echo "fabcheck:arch $(uname -m)";
set -- $(timeout "$limit" head -n 1);
name=$1; size=$2;
[ -n "$size" ] || exit;
user=$(id -u);
# The first folder that is ours, writable and not mounted noexec.
for dir in "${XDG_CACHE_HOME:-$HOME/.cache}/fabcheck" "${TMPDIR:-/tmp}/fabcheck-$user" "/var/tmp/fabcheck-$user" "/dev/shm/fabcheck-$user"; do
    (umask 077; mkdir -p "$dir") && [ -O "$dir" ] && [ -w "$dir" ] || continue;
    [ -h "$dir" ] && continue;
    chmod 700 "$dir" || continue;
    agent=$dir/$name;
    if version=$("$agent" version 2>/dev/null) && [ -n "$version" ]; then :; else
        partial=$agent.$(uname -n).$$;
        touch "$partial" && chmod 700 "$partial" && [ -x "$partial" ] || { rm -f "$partial"; continue; };
        echo fabcheck:send;
        # The second cat takes the rest if the disk fills.
        { timeout "$limit" head -c "$size" || { rm -f "$partial"; kill $$; }; } | { cat >"$partial"; cat >/dev/null; };
        [ "$(wc -c <"$partial")" -eq "$size" ] && version=$("$partial" version) || { rm -f "$partial"; continue; };
        # Hosts that share a home folder upload at once, and an agent that one runs must not be replaced.
        ln "$partial" "$agent" 2>/dev/null || [ -n "$("$agent" version 2>/dev/null)" ] || mv -f "$partial" "$agent" || { rm -f "$partial"; continue; };
        rm -f "$partial";
    fi;
    echo "fabcheck:start $version";
    exec "$agent" start "$limit";
done;
echo fabcheck:nowhere
