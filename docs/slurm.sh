#!/bin/bash
# Trains under Slurm, across time limits and preemption. The arguments are those of `train`:
#     sbatch docs/slurm.sh --alg acktr --env Breakout
#SBATCH --cpus-per-task=2 --mem=4G --time=04:00:00
#SBATCH --requeue --signal=B:USR1@120 --open-mode=append

# In the background, because bash runs no trap until a foreground command has ended.
atari-agent train --log_path "runs/job-$SLURM_JOB_ID" "$@" &
trainer=$!

forward() {
  trap '' USR1 TERM # a second signal must not end the job while the trainer saves
  kill -s "$1" "$trainer" 2>/dev/null
}
trap 'forward USR1' USR1 # two minutes are left
trap 'forward TERM' TERM # preempted or cancelled

# A signal cuts the first wait short. The second lasts until the trainer has saved.
wait "$trainer" || wait "$trainer"
status=$?

# Only after SIGUSR1: Slurm requeues a preempted job itself, and a cancelled one must stay so.
if [ "$status" = $((128 + $(kill -l USR1))) ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
