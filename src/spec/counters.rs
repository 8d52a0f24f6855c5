//! The counters that fabcheck knows by name. `docs/counters.md` says where each fact was checked.

use self::Kind::{Administrative, Error, Traffic};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Traffic,
    /// Something was lost, refused or sent again.
    Error,
    /// It moves with no traffic.
    Administrative,
}

#[derive(Debug, Clone, Copy)]
pub struct Known {
    pub name: &'static str,
    pub unit: &'static str,
    pub kind: Kind,
    /// The fewest bits in which any device keeps it.
    pub bits: u32,
    pub meaning: &'static str,
}

const fn known(name: &'static str, unit: &'static str, kind: Kind, bits: u32, meaning: &'static str) -> Known {
    Known { name, unit, kind, bits, meaning }
}

#[rustfmt::skip]
const EFA: &[Known] = &[
    known("tx_bytes", "bytes", Traffic, 64, "Sent on the wire, for every kind of operation"),
    known("tx_pkts", "packets", Traffic, 64, "Sent on the wire"),
    known("rx_bytes", "bytes", Traffic, 64, "Received from the wire, for every kind of operation"),
    known("rx_pkts", "packets", Traffic, 64, "Received from the wire"),
    known("rx_drops", "packets", Error, 64, "Received and dropped"),
    known("send_bytes", "bytes", Traffic, 64, "Carried by sends, with the provider's headers"),
    known("send_wrs", "requests", Traffic, 64, "Sends that completed"),
    known("recv_bytes", "bytes", Traffic, 64, "Placed in receive buffers"),
    known("recv_wrs", "requests", Traffic, 64, "Receives that completed"),
    known("rdma_read_bytes", "bytes", Traffic, 64, "Fetched by this host's RDMA reads"),
    known("rdma_read_wrs", "requests", Traffic, 64, "This host's RDMA reads"),
    known("rdma_read_wr_err", "requests", Error, 64, "This host's RDMA reads that failed"),
    known("rdma_read_resp_bytes", "bytes", Traffic, 64, "Served to peers' RDMA reads"),
    known("rdma_write_bytes", "bytes", Traffic, 64, "Carried by this host's RDMA writes"),
    known("rdma_write_wrs", "requests", Traffic, 64, "This host's RDMA writes"),
    known("rdma_write_wr_err", "requests", Error, 64, "This host's RDMA writes that failed"),
    known("rdma_write_recv_bytes", "bytes", Traffic, 64, "Written here by peers' RDMA writes"),
    known("retrans_bytes", "bytes", Error, 64, "Sent again"),
    known("retrans_pkts", "packets", Error, 64, "Sent again"),
    known("retrans_timeout_events", "events", Error, 64, "Timeouts that made traffic change its path"),
    known("impaired_remote_conn_events", "events", Error, 64, "A connection became impaired, and was slowed"),
    known("unresponsive_remote_events", "events", Error, 64, "A peer did not answer"),
    known("submitted_cmds", "commands", Administrative, 64, "Admin commands sent, also to read counters"),
    known("completed_cmds", "commands", Administrative, 64, "Admin commands completed"),
    known("keep_alive_rcvd", "events", Administrative, 64, "Signs of life from the device"),
    known("cmds_err", "commands", Error, 64, "Admin commands that failed"),
    known("no_completion_cmds", "commands", Error, 64, "Admin commands that timed out"),
    known("alloc_pd_err", "events", Error, 64, "Failures to allocate a protection domain"),
    known("alloc_ucontext_err", "events", Error, 64, "Failures to open the device"),
    known("alloc_mr_err", "events", Error, 64, "Failures to allocate a memory region in the kernel"),
    known("get_dma_mr_err", "events", Error, 64, "Failures to get a DMA region in the kernel"),
    known("create_qp_err", "events", Error, 64, "Failures to create a queue pair"),
    known("create_cq_err", "events", Error, 64, "Failures to create a completion queue"),
    known("create_ah_err", "events", Error, 64, "Failures to create an address handle"),
    known("reg_mr_err", "events", Error, 64, "Failures to register memory"),
    known("mmap_err", "events", Error, 64, "Failures to map a queue"),
];

/// InfiniBand's standard port counters, in `counters/`. They stop at their largest value.
#[rustfmt::skip]
const PORT: &[Known] = &[
    known("port_xmit_data", "bytes", Traffic, 32, "Sent (the file counts units of four bytes)"),
    known("port_rcv_data", "bytes", Traffic, 32, "Received (the file counts units of four bytes)"),
    known("port_xmit_packets", "packets", Traffic, 32, "Sent"),
    known("port_rcv_packets", "packets", Traffic, 32, "Received"),
    known("unicast_xmit_packets", "packets", Traffic, 64, "Sent to one port"),
    known("unicast_rcv_packets", "packets", Traffic, 64, "Received as unicast"),
    known("multicast_xmit_packets", "packets", Traffic, 64, "Sent to a group"),
    known("multicast_rcv_packets", "packets", Traffic, 64, "Received as multicast"),
    known("port_xmit_wait", "ticks", Traffic, 32, "Time with data to send but no credit or turn"),
    known("symbol_error", "events", Error, 16, "Minor errors on a physical lane"),
    known("link_error_recovery", "events", Error, 8, "The link retrained and recovered"),
    known("link_downed", "events", Error, 8, "The link failed to recover and went down"),
    known("port_rcv_errors", "packets", Error, 16, "Received with an error"),
    known("port_rcv_remote_physical_errors", "packets", Error, 16, "Received marked as bad"),
    known("port_rcv_switch_relay_errors", "packets", Error, 16, "Received but could not be forwarded"),
    known("port_xmit_discards", "packets", Error, 16, "Not sent: the port was down or congested"),
    known("port_xmit_constraint_errors", "packets", Error, 8, "Not sent: a partition or filter forbade it"),
    known("port_rcv_constraint_errors", "packets", Error, 8, "Dropped: a partition or filter forbade it"),
    known("local_link_integrity_errors", "events", Error, 4, "Physical errors went over their threshold"),
    known("excessive_buffer_overrun_errors", "events", Error, 4, "The receive buffer overran repeatedly"),
    known("VL15_dropped", "packets", Error, 16, "Management packets dropped"),
];

/// Those of 32 bits wrap.
#[rustfmt::skip]
const MLX5: &[Known] = &[
    known("rx_write_requests", "requests", Traffic, 32, "RDMA writes received"),
    known("rx_read_requests", "requests", Traffic, 32, "RDMA reads received"),
    known("rx_atomic_requests", "requests", Traffic, 32, "Atomics received"),
    known("rx_dct_connect", "requests", Traffic, 32, "Connection requests to DC targets"),
    known("out_of_buffer", "packets", Error, 32, "Dropped for want of a posted receive"),
    known("out_of_sequence", "packets", Error, 32, "Received out of order"),
    known("duplicate_request", "packets", Error, 32, "Requests received twice"),
    known("rnr_nak_retry_err", "packets", Error, 32, "Receiver-not-ready answers received"),
    known("packet_seq_err", "packets", Error, 32, "Sequence-error answers received"),
    known("implied_nak_seq_err", "events", Error, 32, "A response showed that an earlier one was lost"),
    known("local_ack_timeout_err", "events", Error, 32, "An acknowledgement did not come in time"),
    known("resp_local_length_error", "events", Error, 32, "A message did not fit its receive buffer"),
    known("resp_cqe_error", "events", Error, 32, "Completions with an error, as responder"),
    known("req_cqe_error", "events", Error, 32, "Completions with an error, as requester"),
    known("resp_cqe_flush_error", "events", Error, 32, "Flushed completions, as responder"),
    known("req_cqe_flush_error", "events", Error, 32, "Flushed completions, as requester"),
    known("req_remote_invalid_request", "events", Error, 32, "A peer found a request invalid"),
    known("req_remote_access_errors", "events", Error, 32, "A peer refused access to its memory"),
    known("resp_remote_access_errors", "events", Error, 32, "A peer was refused access to memory here"),
    known("req_transport_retries_exceeded", "events", Error, 32, "A request ran out of retries"),
    known("req_rnr_retries_exceeded", "events", Error, 32, "A request ran out of receiver-not-ready retries"),
    known("roce_adp_retrans", "events", Error, 32, "Adaptive retransmissions"),
    known("roce_adp_retrans_to", "events", Error, 32, "Timeouts of adaptive retransmission"),
    known("roce_slow_restart", "events", Traffic, 32, "Slow restarts used"),
    known("roce_slow_restart_cnps", "packets", Traffic, 32, "Congestion notices caused by slow restart"),
    known("roce_slow_restart_trans", "events", Traffic, 32, "Changes to the slow-restart state"),
    known("rp_cnp_handled", "packets", Traffic, 64, "Congestion notices obeyed"),
    known("rp_cnp_ignored", "packets", Error, 64, "Congestion notices ignored"),
    known("np_cnp_sent", "packets", Traffic, 64, "Congestion notices sent"),
    known("np_ecn_marked_roce_packets", "packets", Traffic, 64, "Received with a congestion mark"),
    known("rx_icrc_encapsulated", "packets", Error, 64, "Received with a bad invariant CRC"),
];

fn all() -> impl Iterator<Item = &'static Known> {
    EFA.iter().chain(PORT).chain(MLX5)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|known| known.name)
}

pub fn find(name: &str) -> Option<&'static Known> {
    all().find(|known| known.name == name)
}

pub fn standard(name: &str) -> Option<&'static Known> {
    PORT.iter().find(|known| known.name == name)
}

pub fn wraps_at_32_bits(name: &str) -> bool {
    MLX5.iter().any(|known| known.name == name && known.bits == 32)
}

/// Which of a host's counters an assertion means. It may write a name in backquotes, or with `_` for each character
/// that is not plain if that fits only one.
pub fn meant<'a>(written: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let exact = written.replace('`', "");
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
    let mut alike = names.clone().filter(|name| name.len() == written.len() && plain(name) == written);
    names.into_iter().find(|name| *name == exact).or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

/// An unknown counter is taken for an error counter if its name suggests one.
pub fn is_error(name: &str) -> bool {
    const SIGNS: &str = "err drop discard retrans timeout exceed nak rnr dup missing_resp mismatch invalid no_perm \
        oflow unsup unaligned out_of_ noroutes truncated buffull hdrfull nopiobufs cnpignored";
    let name = name.rsplit('.').next().unwrap_or(name);
    let by_name = || {
        let lower = name.to_lowercase().replace("interrupt", "").replace("deferred", "").replace(' ', "_");
        lower == "rto" || SIGNS.split(' ').any(|sign| lower.contains(sign))
    };
    find(name).map_or_else(by_name, |known| known.kind == Error)
}

pub fn is_administrative(name: &str) -> bool {
    find(name).is_some_and(|known| known.kind == Administrative)
}

/// Whether EFA's driver counts it, and not the device.
pub fn is_kept_by_driver(name: &str) -> bool {
    EFA.iter().skip_while(|known| known.kind != Administrative).any(|known| known.name == name)
}

/// bnxt_re and hfi1 list numbers of live objects, their peaks and a register among their counters. Those can fall
/// without a reset.
pub fn is_level(name: &str) -> bool {
    name.starts_with("active_")
        || name.starts_with("watermark_")
        || matches!(name, "db_fifo_register" | "DRIVER_CtxtsOpen")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_can_be_written_and_none_is_guessed() {
        let names = ["SwLinkUp,32", "a b", "a,b", "c d", "c_d"];
        for (written, name) in [
            ("SwLinkUp_32", Some("SwLinkUp,32")),
            ("`a,b`", Some("a,b")),
            ("a_b", None),
            ("c_d", Some("c_d")),
            ("SwLinkUp", None),
        ] {
            assert_eq!(meant(written, names.into_iter()), name, "{written}");
        }
    }

    #[test]
    fn other_drivers_error_counters_are_told_from_their_traffic() {
        let errors = "rnr_naks_rcvd,missing_resp,dup_req,res_rx_no_perm,rx_out_of_buffer,out_of_seq_request,RTO,\
            Rcvd Out of order packets,ip4OutNoRoutes,DRIVER_EgrHdrFull";
        errors.split(',').for_each(|name| assert!(is_error(name), "{name}"));
        let traffic = "tx_read_resp,rx_roce_good_pkts,ack_deferred,rdma_sends,InRdmaWrites,cnpSent,DRIVER_KernIntr";
        traffic.split(',').for_each(|name| assert!(!is_error(name), "{name}"));
    }
}
