//! What rdma-core's own tools ask beyond what the provider does.

use super::endpoint::open;
use super::in_lab;
use crate::verbs::device::ibv_query_gid_type;

#[test]
fn only_the_one_gid_has_a_type() {
    in_lab("", || {
        let type_of = |port, index| {
            let mut gid_type = u32::MAX;
            // SAFETY: the context is open and `gid_type` is valid.
            let code = unsafe { ibv_query_gid_type(open(0), port, index, &mut gid_type) };
            (code == 0).then_some(gid_type)
        };
        assert_eq!(type_of(1, 0), Some(0));
        assert_eq!([type_of(1, 1), type_of(2, 0)], [None, None]);
    });
}
