<?xml version='1.0'?>
<job_info  xmlns:xsd="http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas/qstat/qstat.xsd">
  <queue_info>
    <Queue-List>
      <name>all.q@n1</name>
      <qtype>BIP</qtype>
      <slots_used>3</slots_used>
      <slots_resv>0</slots_resv>
      <slots_total>8</slots_total>
      <load_avg>0.43555</load_avg>
      <arch>lx-amd64</arch>
      <job_list state="running">
        <JB_job_number>12</JB_job_number>
        <JAT_prio>0.75000</JAT_prio>
        <JB_name>s.sh</JB_name>
        <JB_owner>mpitest</JB_owner>
        <state>r</state>
        <JAT_start_time>2026-12-25T12:47:27</JAT_start_time>
        <slots>2</slots>
        <full_job_name>s.sh</full_job_name>
        <requested_pe name="mpi">4</requested_pe>
        <granted_pe name="mpi">4</granted_pe>
        <hard_request name="h_rt" resource_contribution="0.000000">600</hard_request>
        <binding>NONE</binding>
      </job_list>
      <job_list state="running">
        <JB_job_number>13</JB_job_number>
        <JAT_prio>0.25000</JAT_prio>
        <JB_name>s.sh</JB_name>
        <JB_owner>mpitest</JB_owner>
        <state>r</state>
        <JAT_start_time>2026-12-25T12:47:26</JAT_start_time>
        <slots>1</slots>
        <tasks>1</tasks>
        <full_job_name>s.sh</full_job_name>
        <binding>NONE</binding>
      </job_list>
    </Queue-List>
    <Queue-List>
      <name>all.q@n2</name>
      <qtype>BIP</qtype>
      <slots_used>1</slots_used>
      <slots_resv>0</slots_resv>
      <slots_total>8</slots_total>
      <load_avg>0.43555</load_avg>
      <arch>lx-amd64</arch>
      <job_list state="running">
        <JB_job_number>12</JB_job_number>
        <JAT_prio>0.75000</JAT_prio>
        <JB_name>s.sh</JB_name>
        <JB_owner>mpitest</JB_owner>
        <state>r</state>
        <JAT_start_time>2026-12-25T12:47:27</JAT_start_time>
        <slots>1</slots>
        <full_job_name>s.sh</full_job_name>
        <requested_pe name="mpi">4</requested_pe>
        <granted_pe name="mpi">4</granted_pe>
        <hard_request name="h_rt" resource_contribution="0.000000">600</hard_request>
        <binding>NONE</binding>
      </job_list>
    </Queue-List>
    <Queue-List>
      <name>all.q@n3</name>
      <qtype>BIP</qtype>
      <slots_used>1</slots_used>
      <slots_resv>0</slots_resv>
      <slots_total>8</slots_total>
      <load_avg>0.43555</load_avg>
      <arch>lx-amd64</arch>
      <job_list state="running">
        <JB_job_number>12</JB_job_number>
        <JAT_prio>0.75000</JAT_prio>
        <JB_name>s.sh</JB_name>
        <JB_owner>mpitest</JB_owner>
        <state>r</state>
        <JAT_start_time>2026-12-25T12:47:27</JAT_start_time>
        <slots>1</slots>
        <full_job_name>s.sh</full_job_name>
        <requested_pe name="mpi">4</requested_pe>
        <granted_pe name="mpi">4</granted_pe>
        <hard_request name="h_rt" resource_contribution="0.000000">600</hard_request>
        <binding>NONE</binding>
      </job_list>
    </Queue-List>
  </queue_info>
  <job_info>
    <job_list state="pending">
      <JB_job_number>13</JB_job_number>
      <JAT_prio>0.00000</JAT_prio>
      <JB_name>s.sh</JB_name>
      <JB_owner>mpitest</JB_owner>
      <state>qw</state>
      <JB_submission_time>2026-12-25T12:47:26</JB_submission_time>
      <slots>1</slots>
      <tasks>2,3</tasks>
      <full_job_name>s.sh</full_job_name>
      <binding>NONE</binding>
    </job_list>
    <job_list state="pending">
      <JB_job_number>14</JB_job_number>
      <JAT_prio>0.00000</JAT_prio>
      <JB_name>s.sh</JB_name>
      <JB_owner>mpitest</JB_owner>
      <state>hqw</state>
      <JB_submission_time>2026-12-25T12:47:27</JB_submission_time>
      <slots>1</slots>
      <full_job_name>s.sh</full_job_name>
      <binding>NONE</binding>
    </job_list>
  </job_info>
</job_info>
