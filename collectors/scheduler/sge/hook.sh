#!/bin/bash -p
# Grid Engine's starter_method for rankwatch, made by `rankwatch hook sge`.
# Put it at one path on every execution host, executable by all, and for each queue:
#
#     qconf -mattr queue starter_method /etc/gridengine/rankwatch-starter all.q
#
# A user opts out with RANKWATCH_DISABLE=1.

chain=@chain
# @ask

exports=
if may_ask >/dev/null; then
	exports=$(ask </dev/null)
fi
while [[ $exports == 'export '* ]]; do
	line=${exports%%$'\n'*}
	export "${line#export }"
	exports=${exports:${#line}+1}
done

[[ ! -x $chain ]] || exec "$chain" "$@"

# The rest starts the job as Grid Engine would have without a starter_method.
shell=${SGE_STARTER_SHELL_PATH:-${SHELL:-/bin/sh}}
name=${shell##*/}
[[ $SGE_STARTER_USE_LOGIN_SHELL != true ]] || name=-$name

# A task of qrsh, and so of mpirun, is a command line that is still quoted.
if [[ -z $SGE_STARTER_SHELL_PATH ]]; then
	{ mapfile -d '' parent <"/proc/$PPID/cmdline"; } 2>/dev/null
	[[ ${parent[2]} != noshell ]] || exec "$@"
	exec "$shell" -c "$*"
fi

# So is that of qsub -b y, unless it came with -shell n.
{ mapfile -t config <"$SGE_JOB_SPOOL_DIR/config"; } 2>/dev/null
if [[ " ${config[*]} " == *' handle_as_binary=1 '* ]]; then
	[[ " ${config[*]} " != *' no_shell=1 '* ]] || exec "$@"
	exec -a "$name" "$shell" -c "$*"
fi

[[ $SGE_STARTER_SHELL_START_MODE != unix_behavior ]] || exec "$@"
exec -a "$name" "$shell" "$@"
