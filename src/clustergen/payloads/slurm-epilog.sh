#!/bin/sh
# slurmctld runs this as each job ends. Before 24.11, Slurm does not requeue a preempted job that
# saves and exits within its grace time, so the run would be lost.
PATH=/usr/local/bin:/usr/bin:/bin
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_}${SLURM_ARRAY_TASK_ID:-$SLURM_JOB_ID}

case $(squeue --noheader --states=all --jobs="$job" --Format=BatchFlag:2,Requeue:2,PreemptTime:2) in
  [1-9]" 1 "[0-9]*) ;;
  *) exit 0 ;;
esac
# Only the accounting tells whether the user cancelled it, and that lags a little. With no answer
# the job is requeued, since it can be cancelled again, whereas a lost run goes unnoticed.
for _ in $(seq 30); do
  case $(sacct --noheader --allocations --jobs="$job" --format=State --parsable2 | head -n 1) in
    CANCELLED* | PREEMPTED | REQUEUED | NODE_FAIL) exit 0 ;;
    PENDING | RUNNING | "") sleep 1 ;;
    *) break ;;
  esac
done
scontrol requeue "$job"
exit 0
