<!-- JGroups' udp-new.xml, less what a benchmark does not need. JGroups.java chooses the variables. -->
<config xmlns="urn:org:jgroups">
  <UDP bind_addr="${address}" mcast_addr="239.255.78.1" mcast_port="7300" ip_ttl="1" disable_loopback="true"
       diag.enabled="false" stats="false"
       ucast_recv_buf_size="4M" ucast_send_buf_size="4M" mcast_recv_buf_size="4M" mcast_send_buf_size="4M"
       bundler_type="${bundler}" bundler.max_size="${bundle}" message_processing_policy="${policy}"
       bundler.capacity="16k" bundler.use_single_sender_thread="true" bundler.use_ringbuffer="true"
       thread_pool.enabled="${pool}" thread_pool.max_threads="200"/>
  <PING/>
  <MERGE3 min_interval="1s" max_interval="3s"/>
  <FD_SOCK2 bind_addr="${address}"/>
  <FD_ALL3/>
  <VERIFY_SUSPECT2/>
  <NAKACK4 preview_warning="false" xmit_interval="${xmit_interval}" capacity="${capacity}"/>
  <UNICAST4 preview_warning="false" xmit_interval="${xmit_interval}" capacity="8192"/>
  <pbcast.GMS print_local_addr="false" join_timeout="500ms"/>
  <SEQUENCER/>
  <FRAG2 frag_size="${fragment}"/>
</config>
