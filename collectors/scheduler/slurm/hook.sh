#!/bin/bash -p
# Slurm's TaskProlog for rankwatch, made by `rankwatch hook slurm`.
# Put it at one path on every compute node, executable by all, and in slurm.conf:
#
#     TaskProlog=/etc/slurm/rankwatch-task-prolog
#
# Then run `scontrol reconfigure`. A user opts out with RANKWATCH_DISABLE=1.

chain=@chain
# @ask

# The site's own prolog goes first, since it may set LD_PRELOAD or opt a job out.
# It alone can fail the task.
earlier=
if [[ -x $chain ]]; then
	earlier=$("$chain")
	status=$?
	[[ -z $earlier ]] || printf '%s\n' "$earlier"
	((status == 0)) || exit "$status"
fi

if may_ask; then
	printf '%s\n' "$earlier" 2>/dev/null | ask
fi
exit 0
