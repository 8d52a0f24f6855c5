//! Which of a device's files is which counter, so that nothing is counted twice.

use std::collections::{BTreeMap, BTreeSet};

use super::{Device, Reading};
use crate::spec::counters as known;

const DRIVERS: &str = "hw_counters";
const STANDARD: &str = "counters";
const EXTENDED: &str = "counters_ext";

/// One counter of one device.
pub struct File<'a> {
    pub path: &'a str,
    /// `None` for a counter of the whole device.
    pub port: Option<&'a str>,
    pub name: String,
    folder: &'a str,
    /// What one step in the file is worth.
    pub scale: u128,
    /// The value at which it stops.
    pub ceiling: Option<u64>,
}

impl<'a> File<'a> {
    fn at(path: &'a str) -> Self {
        let (port, folder, mut name) = match path.split('/').collect::<Vec<_>>()[..] {
            ["ports", port, folder, name] => (Some(port), folder, name),
            _ => (None, DRIVERS, path.rsplit('/').next().unwrap_or(path)),
        };
        if folder == EXTENDED {
            // `port_rcv_data_64` and `port_unicast_rcv_packets` are standard counters by other names.
            let names = [name.strip_suffix("_64"), name.strip_prefix("port_")];
            name = names.into_iter().flatten().find(|name| known::standard(name).is_some()).unwrap_or(name);
        }
        let ceiling = match folder {
            STANDARD => known::standard(name).map(|known| u64::MAX >> (64 - known.bits)),
            EXTENDED => Some(u64::MAX),
            _ => None,
        };
        let scale = if matches!(name, "port_xmit_data" | "port_rcv_data") { 4 } else { 1 };
        Self { path, port, name: name.to_owned(), folder, scale, ceiling }
    }

    pub fn is_standard(&self) -> bool {
        self.folder != DRIVERS
    }
}

/// The counters of a device as some snapshots show it. One choice holds for all of them.
pub fn files<'a>(views: &[&'a Device]) -> Vec<File<'a>> {
    let paths: BTreeSet<&str> = views.iter().flat_map(|device| device.files.keys()).map(String::as_str).collect();
    let readable = |path: &str| views.iter().all(|device| matches!(device.files.get(path), Some(Reading::Value(_))));

    let mut chosen: BTreeMap<_, File> = BTreeMap::new();
    for mut file in paths.iter().map(|path| File::at(path)) {
        // The kernel offers the unicast counters only where these four have 64 bits.
        if let Some(port) = file.port
            && matches!(&*file.name, "port_xmit_data" | "port_rcv_data" | "port_xmit_packets" | "port_rcv_packets")
        {
            let past_32_bits = |device: &&Device| matches!(device.files.get(file.path), Some(&Reading::Value(value)) if value > u32::MAX.into());
            if paths.contains(&*format!("ports/{port}/{STANDARD}/unicast_rcv_packets"))
                || views.iter().any(past_32_bits)
            {
                file.ceiling = file.ceiling.and(Some(u64::MAX));
            }
        }
        let worth = |file: &File| (readable(file.path), file.folder == EXTENDED);
        let key = (file.name.clone(), file.port, file.is_standard());
        if chosen.get(&key).is_none_or(|rival| worth(&file) > worth(rival)) {
            chosen.insert(key, file);
        }
    }

    // Where two different counters share a name, the less usual one is named after its place.
    let places: BTreeSet<_> = chosen.keys().cloned().collect();
    let of_ports: BTreeSet<_> = places.iter().filter(|place| place.1.is_some()).map(|place| &place.0).collect();
    let name_apart = |mut file: File<'a>| {
        let twin = places.contains(&(file.name.clone(), file.port, !file.is_standard()));
        if file.port.is_none() && of_ports.contains(&file.name) {
            file.name = format!("device.{}", file.name);
        } else if twin && file.is_standard() != known::standard(&file.name).is_some() {
            file.name = format!("{}.{}", file.folder, file.name);
        }
        file
    };
    chosen.into_values().map(name_apart).collect()
}
