//! Builds a sysfs tree in `sys/`. A device is a link into `devices/`, as in the kernel.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::common::{Said, Sandbox};

pub const MAX: u64 = u64::MAX;
pub const NO_PMA: &str = "N/A (no PMA)";

const EFA_PORT: &str = "tx_bytes tx_pkts rx_bytes rx_pkts rx_drops send_bytes send_wrs recv_bytes recv_wrs \
    rdma_read_wrs rdma_read_bytes rdma_read_wr_err rdma_read_resp_bytes rdma_write_wrs rdma_write_bytes";
const STANDARD: &str = "symbol_error link_error_recovery link_downed port_rcv_errors port_xmit_discards \
    local_link_integrity_errors VL15_dropped port_xmit_data port_rcv_data port_xmit_packets port_rcv_packets port_xmit_wait";

pub fn path(device: &str, file: &str) -> String {
    format!("sys/class/infiniband/{device}/{file}")
}

/// A file in the first port's `hw_counters`.
pub fn hw(device: &str, name: &str) -> String {
    path(device, &format!("ports/1/hw_counters/{name}"))
}

impl Sandbox {
    pub fn set(&self, path: impl AsRef<str>, value: impl Display) {
        self.write(path.as_ref(), format!("{value}\n"));
    }

    pub fn fill(&self, device: &str, folder: &str, names: &str, value: impl Display) {
        names.split_whitespace().for_each(|name| self.set(path(device, &format!("{folder}/{name}")), &value));
    }

    pub fn device(&self, name: &str, driver: &str) {
        let function = self.path(&format!("sys/devices/pci0000:00/{name}"));
        let dir = function.join("infiniband").join(name);
        fs::create_dir_all(dir.join("ports/1")).unwrap();
        fs::create_dir_all(self.path("sys/class/infiniband")).unwrap();
        symlink(format!("../../../bus/pci/drivers/{driver}"), function.join("driver")).unwrap();
        symlink("../..", dir.join("device")).unwrap();
        symlink(
            format!("../../devices/pci0000:00/{name}/infiniband/{name}"),
            self.path("sys/class/infiniband").join(name),
        )
        .unwrap();
    }

    pub fn efa(&self, name: &str) {
        self.device(name, "efa");
        self.fill(name, "hw_counters", "submitted_cmds completed_cmds keep_alive_rcvd reg_mr_err", 0);
        self.fill(name, "ports/1/hw_counters", EFA_PORT, 0);
        self.fill(name, ".", "hw_counters/lifespan ports/1/hw_counters/lifespan", 12);
    }

    /// A port with only the counters of 32 bits or fewer.
    pub fn standard(&self, name: &str, value: impl Display) {
        self.fill(name, "ports/1/counters", STANDARD, value);
    }

    pub fn mlx5(&self, name: &str) {
        self.device(name, "mlx5_core");
        self.standard(name, 0);
        self.fill(name, "ports/1/counters", "unicast_rcv_packets unicast_xmit_packets", 0);
        self.fill(name, "ports/1/hw_counters", "rx_write_requests rx_read_requests out_of_buffer np_cnp_sent", 0);
        self.set(hw(name, "lifespan"), 10);
    }

    /// `fabcheck counters VERB --sysfs sys MORE`.
    pub fn counters(&self, verb: &str, more: &[&str]) -> Said {
        self.run(&[&["counters", verb, "--sysfs", "sys"], more].concat())
    }

    /// The first host of `show --json`.
    pub fn shown(&self) -> Value {
        json(self.counters("show", &["--json"]).expect(0, &[]))["hosts"][0].take()
    }
}

pub fn json(said: &Said) -> Value {
    serde_json::from_str(&said.stdout).unwrap()
}

pub fn with_efa() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.efa("efa_0");
    sandbox
}
