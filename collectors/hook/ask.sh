# With rankwatch missing, broken or slow, the job runs unwatched.
exports=
if [[ ${RANKWATCH_DISABLE:-0} == 0 && -x $rankwatch ]]; then
	exports=$(
		exec 2>/dev/null
		printf '%s\n' "$earlier" |
			LD_PRELOAD='' /usr/bin/timeout -s KILL 5 "$rankwatch" hook exports "LD_PRELOAD=$LD_PRELOAD" "${defaults[@]}"
	) || exports=
fi
