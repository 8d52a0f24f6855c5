//! Reads what iproute2's `rdma statistic show` prints: plain, `-p`, `-j` or `-jp`.

use serde_json::{Map, Value};

use crate::base::error::InputError;
use crate::judge::counters::{Reading, Snapshot};

const CURE: &str = "Give a file from `fabcheck counters snapshot` or from `rdma statistic show`.";

pub fn parse(text: &str) -> Result<Snapshot, InputError> {
    let mut snapshot = Snapshot::default();
    if text.trim_start().starts_with('[') { json(text, &mut snapshot) } else { plain(text, &mut snapshot) }?;
    if snapshot.devices.is_empty() {
        return Err(InputError::new("it holds no counter").cure(CURE));
    }
    Ok(snapshot)
}

/// Keeps only the ports' `hw_counters`, which is all that `rdma statistic` shows.
pub fn narrow(snapshot: &mut Snapshot) {
    for device in snapshot.devices.values_mut() {
        device.files.retain(|path, _| path.starts_with("ports/") && path.contains("/hw_counters/"));
    }
}

fn add(snapshot: &mut Snapshot, (device, port): (&str, u32), name: &str, value: &str) -> Result<(), InputError> {
    if matches!(name, "cntn" | "mrn") {
        return Err(InputError::new("these are the counters of queue pairs or regions, not of ports").cure(CURE));
    }
    let count = value.parse().map_err(|_| {
        let negative = value.parse::<i32>().is_ok();
        InputError::new(format!("{name:.60} has `{value:.60}`, which is no count")).cure(if negative {
            "An old iproute2 cuts counts to 32 bits. Use `fabcheck counters snapshot`."
        } else {
            CURE
        })
    })?;
    let files = &mut snapshot.devices.entry(device.to_owned()).or_default().files;
    match files.insert(format!("ports/{port}/hw_counters/{name}"), Reading::Value(count)) {
        None => Ok(()),
        Some(_) => Err(InputError::new(format!("{name} of {device}/{port} is there twice"))
            .cure("Keep each reading in a file of its own.")),
    }
}

fn plain(text: &str, snapshot: &mut Snapshot) -> Result<(), InputError> {
    let mut words =
        text.lines().zip(1..).flat_map(|(line, number)| line.split_whitespace().map(move |word| (word, number)));
    let mut link = None;
    while let Some((name, line)) = words.next() {
        let fault = |cause: String| InputError::new(cause).at(line).cure(CURE);
        if name != "link" && link.is_none() {
            return Err(fault(format!("it starts with `{name:.60}`, not with `link DEVICE/PORT`")));
        }
        let (value, _) = words.next().ok_or_else(|| fault(format!("it ends after `{name:.60}`")))?;
        match link.filter(|_| name != "link") {
            Some(link) => add(snapshot, link, name, value).map_err(|e| e.at(line))?,
            None => {
                let place = value.rsplit_once('/').and_then(|(device, port)| Some((device, port.parse().ok()?)));
                link = Some(place.ok_or_else(|| fault(format!("`{value:.60}` is not DEVICE/PORT")))?);
            }
        }
    }
    Ok(())
}

fn json(text: &str, snapshot: &mut Snapshot) -> Result<(), InputError> {
    let links: Vec<Map<String, Value>> = serde_json::from_str(text)
        .map_err(|e| InputError::new(format!("it is not a list of links: {e}")).at(e.line()).cure(CURE))?;
    for link in &links {
        let place = || Some((link.get("ifname")?.as_str()?, link.get("port")?.as_u64()?.try_into().ok()?));
        let place = place().ok_or_else(|| InputError::new("a link lacks its `ifname` or `port`").cure(CURE))?;
        for (name, value) in link.iter().filter(|(name, _)| !matches!(name.as_str(), "ifname" | "ifindex" | "port")) {
            add(snapshot, place, name, &value.to_string())?;
        }
    }
    Ok(())
}
