# shellcheck shell=bash
rankwatch=@binary
defaults=(@defaults)
endpoint=(@endpoint)
spare_tasks=@spare_tasks
collector_mib=@collector_mib

# tell REASON says to the server why the job runs unwatched. It does so with curl,
# because rankwatch itself cannot start within every limit.
tell() (
	local pair name id attempt scheduler cluster credential host audience own_server trust=() token=$RANKWATCH_TOKEN
	# The site's fingerprint, and a token in a config file, are not for a server that the job names.
	[[ -z $RANKWATCH_SERVER || ${endpoint[*]} != *_SERVER=* || "${endpoint[*]} " == *"=${RANKWATCH_SERVER%/} "* ]] || own_server=1
	for pair in "${defaults[@]}" "${endpoint[@]}"; do
		name=${pair%%=*}
		[[ -n ${!name} || -n $own_server && $name == RANKWATCH_FINGERPRINT ]] || export "${pair?}"
	done
	unset LD_PRELOAD
	export PATH=$RANKWATCH_TOOLS:/usr/local/bin:/usr/bin:/bin

	# @job

	audience=${RANKWATCH_SERVER%/}
	[[ -z $RANKWATCH_CA_FILE ]] || trust=(--cacert "$RANKWATCH_CA_FILE")
	[[ -z $RANKWATCH_FINGERPRINT || $audience != https://* ]] || audience=$RANKWATCH_FINGERPRINT trust=(--insecure --pinnedpubkey "$RANKWATCH_FINGERPRINT")

	[[ -n $token || ! -r $RANKWATCH_TOKEN_FILE ]] || read -r token <"$RANKWATCH_TOKEN_FILE"
	name=${RANKWATCH_CONFIG:-${XDG_CONFIG_HOME:-$HOME/.config}/rankwatch/config.yaml}
	if [[ -z $token$own_server && -r $name && $(<"$name") =~ [[:space:]]token(_file)?:[[:blank:]]*[\"\']?([^[:space:]\"\']+) ]]; then
		token=${BASH_REMATCH[2]}
		[[ -z ${BASH_REMATCH[1]} ]] || token=$(cd "${name%/*}" && cat "$token")
	fi
	read -r host </proc/sys/kernel/hostname
	credential="Bearer $token"
	[[ -n $token ]] || credential="Munge $(timeout 1 munge --string @purpose" $audience $host" ${RANKWATCH_MUNGE_SOCKET:+--socket "$RANKWATCH_MUNGE_SOCKET"})"

	set -- "${RANKWATCH_CLUSTER:-${cluster:-default}}" "$scheduler" "$id" "$attempt" "${SLURM_JOB_USER:-$USER}" "${SLURM_JOB_NAME:-$JOB_NAME}" "$1"
	printf -v pair '{"job":{"cluster":"%s","scheduler":"%s","scheduler_id":"%s","attempt":%d,"user":"%s","name":"%s","unwatched":"%s"}}' \
		"${@//[\"\\[:cntrl:]]/}"
	exec curl -q --silent --output /dev/null --max-time 2 --noproxy '*' "${trust[@]}" \
		--config - --header 'Content-Type: application/json' --data "$pair" --url "${RANKWATCH_SERVER%/}"@hello \
		<<<"header = \"Authorization: $credential\""
) </dev/null >/dev/null 2>&1

# Of a job's script, and of each step, one task speaks.
tell_once() {
	[[ ${SLURM_PROCID:-0} != 0 || $JOB_NAME == petask ]] || tell "$1"
}

# may_ask reports whether the job is to be watched, and has room for rankwatch to
# start in. It starts no process, as that would take the job's own room.
may_ask() {
	local line tasks=$SLURM_RLIMIT_NPROC space
	if [[ ${RANKWATCH_DISABLE:-${SLURM_RANKWATCH_DISABLE:-0}} != 0 ]]; then
		# Slurm hands this one on even with --export=NONE.
		[[ -z $SLURM_JOB_ID ]] || echo export SLURM_RANKWATCH_DISABLE=1
		return 1
	fi
	[[ -x $rankwatch ]] || return 1
	while read -r line; do
		[[ -n $tasks || ! $line =~ ^Max\ processes\ +([0-9]+) ]] || tasks=${BASH_REMATCH[1]}
		[[ ! $line =~ ^Max\ address\ space\ +([0-9]+) ]] || space=$((BASH_REMATCH[1] >> 20))
	done </proc/self/limits
	if [[ ${tasks#U} =~ ^[0-9]{1,9}$ ]] && ((${tasks#U} < spare_tasks)); then
		tell_once "the limit on processes and threads (ulimit -u) is ${tasks#U}, and rankwatch needs $spare_tasks of them to be spare"
	elif ((${space:-$collector_mib} < collector_mib)); then
		tell_once "the limit on address space (ulimit -v, or h_vmem) is $space MiB, and rankwatch needs $collector_mib MiB"
	else
		return 0
	fi
	return 1
} 2>/dev/null

# ask prints the lines that put this task under watch. With rankwatch broken or
# slow it prints none, and the job runs unwatched.
ask() {
	local lines preload=$LD_PRELOAD
	if lines=$(LD_PRELOAD='' /usr/bin/timeout -s KILL 5 "$rankwatch" hook exports "LD_PRELOAD=$preload" "${defaults[@]}" "RANKWATCH_HOOK=$0"); then
		printf '%s\n' "$lines"
	else
		tell_once "rankwatch failed in the site's hook on $HOSTNAME, where \`rankwatch doctor\` says why"
	fi
} 2>/dev/null

# The probe calls the hook too, when it finds limits that were set later.
if [[ $1 == --unwatched ]]; then
	tell "$2"
	exit 0
fi
