#!/bin/sh
# slurmctld runs this as each job ends. Before 24.11, Slurm does not requeue a preempted job that
# saves and exits within its grace time, so the run would be lost.
PATH=/usr/local/bin:/usr/bin:/bin
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_}${SLURM_ARRAY_TASK_ID:-$SLURM_JOB_ID}

case $(squeue --noheader --states=all --jobs="$job" --Format=BatchFlag:2,Requeue:2,PreemptTime:2) in
  [1-9]" 1 "[0-9]*) ;;
  *) exit 0 ;;
esac
# Only the accounting tells whether the user cancelled it, and that lags a little.
for _ in 1 2 3 4 5 6 7 8 9 10; do
  case $(sacct --noheader --allocations --jobs="$job" --format=State --parsable2) in
    CANCELLED* | PREEMPTED | PENDING | REQUEUED | NODE_FAIL) exit 0 ;;
    RUNNING | "") sleep 1 ;;
    *) break ;;
  esac
done
scontrol requeue "$job"
exit 0
