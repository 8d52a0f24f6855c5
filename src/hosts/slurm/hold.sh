# Runs salloc for a job named $0. $1 is the heartbeat in seconds, and the rest are salloc's arguments.
# Nothing is written to stdin, so it ends when fabcheck closes it or dies. That ends the job.
heartbeat=$1; shift
exec 3<&0
trap : HUP

# A queued job has no command yet, and is withdrawn by its name: a signal that reaches salloc before it
# has learnt the job's id would leave the job behind. SIGHUP is for a job whose nodes are still starting.
{
    read -r _ <&3
    for _ in 1 2 3; do scancel --state=PENDING --name="$0"; sleep 1; done
    kill -HUP 0
} >/dev/null 2>&1 &

# If this machine dies, salloc cannot give the nodes back. So a step on one of them gets a byte at each
# heartbeat, and cancels the job when it has missed four.
watchdog='while line=$(timeout "$0" head -c 1) && [ "$line" = . ]; do :; done
[ "$line" = ! ] || scancel "$SLURM_JOB_ID"'
job='echo "fabcheck:job $SLURM_JOB_ID $SLURM_JOB_NODELIST"
{ while timeout --foreground "$0" cat; [ $? = 124 ]; do printf .; done; printf !; } 2>/dev/null |
    srun --nodes=1 --ntasks=1 --overlap --mem=0 --gres=none --mpi=none --unbuffered \
        --job-name=fabcheck-watchdog /bin/sh -c "$1" $(($0 * 4)) >/dev/null 2>&1
read -r _; exit 0'
salloc --job-name="$0" "$@" /bin/sh -c "$job" "$heartbeat" "$watchdog" || scancel --name="$0" >/dev/null 2>&1
kill -KILL 0
