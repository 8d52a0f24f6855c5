//! How glibc's allocator is set in a rank, unless the case sets [`VARIABLE`] itself.

pub const VARIABLE: &str = "GLIBC_TUNABLES";

/// Keeps what is freed, in huge pages, which saves the next endpoint its page faults.
const KEEPING: &str = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x10000000:glibc.malloc.hugetlb=1";

/// Fills memory as it is allocated and as it is freed, so that a provider which reads either fails each time.
const FILLING: &str = "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0";

/// The oldest release that is filled for. Efa of 1.17 would crash in every scenario, as its objects are closed.
pub const FILLED_SINCE: &str = "1.22";

pub fn tunables(filled: bool) -> String {
    if filled { format!("{KEEPING}:{FILLING}") } else { KEEPING.into() }
}
