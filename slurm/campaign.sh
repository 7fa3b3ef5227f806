#!/bin/sh
# One shard of a search for each task of a job array. The arguments are understudy's:
#
#   sbatch --array=1-8 --time=70 slurm/campaign.sh fuzz --time 1h
#   understudy report understudy-results/JOB/*.json
#
# Run `understudy setup` first, with a cache that the nodes can read. They need no network.
#SBATCH --job-name=understudy
#SBATCH --output=understudy-%A-%a.log
# Near its time limit a campaign is asked to stop, and writes what it has.
#SBATCH --signal=B:TERM@30
set -eu

: "${SLURM_ARRAY_TASK_ID:?give sbatch an --array, such as 1-8}"
# To run some shards again, set SHARDS to the size of the first array.
shards=${SHARDS:-$SLURM_ARRAY_TASK_MAX}
exec "${UNDERSTUDY:-understudy}" "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" --jobs "$SLURM_CPUS_ON_NODE" \
    --format json --output "understudy-results/$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID.json"
