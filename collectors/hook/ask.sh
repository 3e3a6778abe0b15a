# ask BINARY DEFAULT... prints the lines that put this task under watch. With
# rankwatch missing, broken or slow it prints none, and the job runs unwatched.
ask() {
	local lines preload=$LD_PRELOAD
	[[ ${RANKWATCH_DISABLE:-0} == 0 && -x $1 ]] || return 0
	lines=$(LD_PRELOAD='' /usr/bin/timeout -s KILL 5 "$1" hook exports "LD_PRELOAD=$preload" "${@:2}") || return 0
	printf '%s\n' "$lines"
} 2>/dev/null
