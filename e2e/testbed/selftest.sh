# shellcheck shell=bash
# shellcheck disable=SC2016 # quoted commands are expanded on the nodes
# Real jobs on a throw-away test bed, beside any that is already up. Sourced by ./testbed.

FAILURES=0

tb() { "$HERE/testbed" "$@"; }
lines() { (($(grep -c -- "$2" "$3") == $1)); }

# check NAME CMD...: CMD runs in the background so that `set -e` still applies inside it.
check() {
	local name=$1 start=$SECONDS
	shift
	rm -f out
	"$@" &>check.log &
	if wait $!; then
		echo "ok    $name ($((SECONDS - start)) s)"
	else
		echo "FAIL  $name"
		grep -sh '' check.log out | tail -n 20 | sed 's/^/      /' || true
		FAILURES=$((FAILURES + 1))
	fi
}

test_isolation() {
	tb exec n1 touch /tmp/mark /dev/shm/mark "$TESTBED_SHARED/mark"
	tb exec n2 sh -ec 'test "$(hostname)" = n2; test ! -e /tmp/mark; test ! -e /dev/shm/mark; test -e mark'
	[[ $(tb exec n2 ls /sys/class/net | xargs) == "lo tb0" ]]
	[[ -z $(tb exec n2 ip route show default) ]]
}

reaches_head() { tb exec "$1" timeout 2 bash -c 'read -r reply <"/dev/tcp/head/$0" && [[ $reply == hi ]]' "$(<port)"; }

test_network() {
	local node
	timeout 30 perl -MIO::Socket::INET -e '
		$| = 1;
		$server = IO::Socket::INET->new(LocalAddr => $ENV{TESTBED_HEAD}, Listen => 5) or die $@;
		print $server->sockport;
		while ($client = $server->accept) { print $client "hi\n"; close $client }' >port &
	# shellcheck disable=SC2064 # the pid is wanted now
	trap "kill $!" EXIT
	wait_for 5 test -s port
	for node in $(all_nodes); do reaches_head "$node"; done
	tb cut n2
	if reaches_head n2; then return 1; fi
	reaches_head n1
	tb heal n2
	wait_for 10 reaches_head n2
}

# Four ranks on three nodes agreed on a sum, and each saw TESTBED_HOOK=$1.
probe_passed() {
	lines 4 "size=4 sum=4 .* hook=$1" out
	(($(grep -o 'host=n[0-9]' out | sort -u | wc -l) == 3))
}

slurm_job() { timeout 60 sbatch --quiet --wait --time 1 -o out --open-mode append "$@"; }
slurm_state_is() { [[ $(squeue -h -t all -j "$1" -o %T) == "$2" ]]; }

test_slurm_mpi() {
	slurm_job -N3 -n4 --wrap "timeout -k 2 30 $1"
	probe_passed "${2:-none}"
}

test_slurm_array() {
	slurm_job --array 1-3 --wrap 'echo "task $SLURM_ARRAY_TASK_ID $(id -un)"'
	wait_for 10 lines 3 "^task [123] $TEST_USER" out
}

test_slurm_control() {
	local job
	job=$(sbatch --parsable -N2 --time 2 -o out --open-mode append \
		--wrap 'srun sh -c "echo run ${SLURM_RESTART_COUNT:-0}; exec sleep 100"')
	wait_for 20 lines 2 '^run 0' out
	squeue --json | grep -c "\"job_id\": $job,"
	scontrol suspend "$job"
	wait_for 10 slurm_state_is "$job" SUSPENDED
	scontrol resume "$job"
	wait_for 10 slurm_state_is "$job" RUNNING
	scontrol requeue "$job"
	wait_for 30 slurm_state_is "$job" PENDING
	scontrol update JobId="$job" StartTime=now # else it sits out a two-minute delay
	wait_for 30 lines 2 '^run 1' out
	scancel "$job"
	wait_for 30 slurm_state_is "$job" CANCELLED
}

test_task_prolog() {
	printf '#!/bin/sh\necho export TESTBED_HOOK=prolog\n' >prolog
	tb hook task-prolog prolog
	test_slurm_mpi 'srun --mpi=pmix ./probe.openmpi' prolog
	tb hook task-prolog none
}

test_spank() {
	gcc -shared -fPIC -o spank.so -xc - <<-'END'
		#include <slurm/spank.h>
		SPANK_PLUGIN(selftest, 1);
		int slurm_spank_task_init(spank_t sp, int ac, char **av)
		{
			return spank_setenv(sp, "TESTBED_HOOK", "spank", 1);
		}
	END
	echo "required $PWD/spank.so" >plugstack
	tb hook plugstack plugstack
	test_slurm_mpi 'srun --mpi=pmi2 ./probe.mpich' spank
	tb hook plugstack none
}

selftest_slurm() {
	check "slurm: srun pmi2, MPICH" test_slurm_mpi 'srun --mpi=pmi2 ./probe.mpich'
	check "slurm: srun pmix, Open MPI" test_slurm_mpi 'srun --mpi=pmix ./probe.openmpi'
	check "slurm: mpirun.openmpi" test_slurm_mpi 'mpirun.openmpi ./probe.openmpi'
	check "slurm: mpirun.mpich" test_slurm_mpi 'mpirun.mpich ./probe.mpich'
	check "slurm: job array" test_slurm_array
	check "slurm: squeue --json, suspend, resume, requeue, scancel" test_slurm_control
	check "slurm: TaskProlog" test_task_prolog
	check "slurm: SPANK" test_spank
}

# sge_job COMMAND QSUB_OPTION...
sge_job() {
	printf '#!/bin/bash\n%s\n' "$1" >job.sh
	timeout 60 qsub -cwd -j y -o out "${@:2}" job.sh
}
sge_state_is() { [[ $(qstat -xml) == *"<state>$1</state>"* ]]; }
sge_is_empty() { [[ $(qstat -xml) != *"<job_list"* ]]; }

test_sge_mpi() {
	sge_job "timeout -k 2 30 $1" -sync y -pe mpi 4
	probe_passed "${2:-none}"
}

test_sge_array() {
	sge_job 'echo "task $SGE_TASK_ID $(id -un)"' -sync y -t 1-3
	lines 3 "^task [123] $TEST_USER" out
}

test_sge_control() {
	local job
	job=$(sge_job 'sleep 100' -terse)
	wait_for 20 sge_state_is r
	qmod -sj "$job"
	wait_for 10 sge_state_is s
	qmod -usj "$job"
	wait_for 10 sge_state_is r
	qdel "$job"
	wait_for 20 sge_is_empty
}

test_starter() {
	cat >starter <<-'END'
		#!/bin/sh
		export TESTBED_HOOK=starter
		[ -n "$SGE_STARTER_SHELL_PATH" ] || exec /bin/sh -c "$*" # qrsh -inherit: still shell-quoted
		exec "$@"
	END
	tb hook starter starter
	test_sge_mpi 'mpirun.openmpi ./probe.openmpi' starter
	tb hook starter none
}

selftest_sge() {
	check "sge: mpirun.openmpi" test_sge_mpi 'mpirun.openmpi ./probe.openmpi'
	check "sge: mpirun.mpich" test_sge_mpi 'mpirun.mpich ./probe.mpich'
	check "sge: array job" test_sge_array
	check "sge: qstat -xml, suspend, resume, qdel" test_sge_control
	check "sge: starter_method" test_starter
}

cmd_selftest() {
	local name
	(($#)) || set -- slurm sge
	check_schedulers "$@"
	export TESTBED_DIR=$STATE-selftest TESTBED_NET=10.77.254
	[[ ! -e $TESTBED_DIR ]] || die "a selftest is running, or was killed: TESTBED_DIR=$TESTBED_DIR testbed down"
	trap 'cd / && tb down' EXIT
	tb up "$@"
	eval "$(tb env)"
	cd "$TESTBED_SHARED" || return
	for name in openmpi mpich; do "mpicc.$name" -o "probe.$name" "$HERE/src/probe.c"; done

	check "nodes: private /tmp and /dev/shm, no way out" test_isolation
	check "nodes: server on the head address, cut, heal" test_network
	for name; do "selftest_$name"; done
	((FAILURES == 0)) || die "$FAILURES checks failed"
	echo "all checks passed"
}
