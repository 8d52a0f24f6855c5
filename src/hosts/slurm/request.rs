//! Decides which jobs to ask for, and tells a node's instance type from where it is.

use std::collections::BTreeSet;

use super::cluster::Node;
use crate::base::error::InputError;
use crate::spec::hosts::{Placement, SlurmOptions, SlurmSite};
use crate::spec::profiles::full_name;

/// One job.
#[derive(Debug)]
pub struct JobRequest {
    pub instance_type: Option<String>,
    /// For salloc.
    pub args: Vec<String>,
}

/// A job for each instance type that is wanted and can be placed, or else one for any nodes.
///
/// `features` gives the cluster's. AWS ParallelCluster makes each node's type one of them, so
/// there a type needs no entry in the hosts file. A file that has entries needs one for each wanted type.
pub fn all(site: &SlurmSite, features: impl FnOnce() -> BTreeSet<String>) -> Result<Vec<JobRequest>, InputError> {
    let options = &site.options;
    let is_wanted = |name: &str| site.wanted.iter().any(|wanted| full_name(wanted) == full_name(name));
    let mut requests = Vec::new();
    if !options.instance_types.is_empty() {
        let is_listed =
            |wanted: &&String| options.instance_types.keys().any(|name| full_name(name) == full_name(wanted));
        if let Some(missing) = site.wanted.iter().find(|wanted| !is_listed(wanted)) {
            let listed: Vec<_> = options.instance_types.keys().map(String::as_str).collect();
            return Err(InputError::new(format!("`slurm.instance_types` does not list the instance type {missing}"))
                .cure(format!("Add it there, or give --instance-type {}.", listed.join(","))));
        }
        let listed = options.instance_types.iter().filter(|(name, _)| site.wanted.is_empty() || is_wanted(name));
        requests.extend(listed.map(|(name, placement)| request(options, Some(name), placement)));
    } else if !site.wanted.is_empty() {
        let mut seen = BTreeSet::new();
        let named = features().into_iter().filter(|name| is_wanted(name) && seen.insert(full_name(name).to_owned()));
        requests.extend(named.map(|name| request(options, Some(&name), &Placement::default())));
    }
    if requests.is_empty() {
        requests.push(request(options, None, &Placement::default()));
    }
    Ok(requests)
}

fn constraint<'a>(instance_type: Option<&'a str>, placement: &'a Placement) -> Option<&'a str> {
    placement.constraint.as_deref().or(instance_type.filter(|_| placement.partition.is_none()))
}

fn request(options: &SlurmOptions, instance_type: Option<&str>, placement: &Placement) -> JobRequest {
    let constraints = [options.constraint.as_deref(), constraint(instance_type, placement)];
    let constraints: Vec<_> = constraints.into_iter().flatten().collect();
    let grouped =
        |one: &&str| if constraints.len() > 1 && one.contains('|') { format!("({one})") } else { (*one).into() };
    let constraint = constraints.iter().map(grouped).reduce(|all, one| format!("{all}&{one}"));
    let valued = [
        ("nodes", Some(placement.nodes.or(options.nodes).unwrap_or(2).to_string())),
        ("partition", placement.partition.clone().or_else(|| options.partition.clone())),
        ("constraint", constraint),
        ("account", options.account.clone()),
        ("time", options.time.map(|time| time.0.as_millis().div_ceil(60_000).to_string())),
    ];
    let mut args: Vec<_> =
        valued.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect();
    args.extend(options.exclusive.unwrap_or(true).then(|| "--exclusive".to_owned()));
    args.extend(options.args.iter().chain(&placement.args).cloned());
    JobRequest { instance_type: instance_type.map(|name| full_name(name).to_owned()), args }
}

/// The type of a node in a job that the user has asked for.
pub fn type_of(site: &SlurmSite, node: &Node) -> Option<String> {
    let fits = |name: &str, placement: &Placement| {
        let has_all = |all: &str| all.split(['&', ',']).all(|feature| node.features.contains(feature));
        let is_in = |list: &String| list.split(',').any(|partition| node.partitions.contains(partition));
        placement.partition.as_ref().is_none_or(is_in)
            && constraint(Some(name), placement).is_none_or(|any| any.split('|').any(has_all))
    };
    let listed = site.options.instance_types.iter().find(|(name, placement)| fits(name, placement));
    let wanted = || site.wanted.iter().find(|name| node.features.iter().any(|own| full_name(own) == full_name(name)));
    listed.map(|(name, _)| name).or_else(wanted).map(|name| full_name(name).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::hosts::HostSource;
    use crate::spec::yaml;

    fn site(options: &str, wanted: &[&str]) -> SlurmSite {
        let site = HostSource::from_tree(yaml::parse(&format!("slurm: {options}")).unwrap(), "/".as_ref()).unwrap();
        let wanted: Vec<_> = wanted.iter().map(|name| (*name).to_owned()).collect();
        let HostSource::Slurm(site) = site.wanting(&wanted) else { panic!("{options}") };
        *site
    }

    #[test]
    fn each_wanted_type_gets_its_job() {
        let types = "{exclusive: false, instance_types: {p5: {partition: gpu, nodes: 4}, c5n.18xlarge: }}";
        for (options, wanted, jobs) in [
            ("true", &[][..], &["--nodes=2 --exclusive"][..]),
            ("{account: a, time: 90s, args: [-q, b]}", &[], &["--nodes=2 --account=a --time=2 --exclusive -q b"]),
            (types, &[], &["--nodes=4 --partition=gpu", "--nodes=2 --constraint=c5n.18xlarge"]),
            (types, &["p5.48xlarge"], &["--nodes=4 --partition=gpu"]),
            ("{constraint: a|b}", &["p5", "trn1"], &["--nodes=2 --constraint=(a|b)&p5.48xlarge --exclusive"]),
            ("true", &["trn1"], &["--nodes=2 --exclusive"]),
        ] {
            let requests = all(&site(options, wanted), || ["efa".into(), "p5.48xlarge".into()].into()).unwrap();
            assert_eq!(requests.iter().map(|request| request.args.join(" ")).collect::<Vec<_>>(), jobs);
        }
        for wanted in [&["trn1"][..], &["p5", "trn1"]] {
            let error = all(&site(types, wanted), BTreeSet::new).unwrap_err().to_string();
            assert!(error.contains("does not list the instance type trn1"), "{error}");
        }
    }

    #[test]
    fn a_node_is_of_the_type_that_is_placed_on_it() {
        let site = site("{instance_types: {p5: {partition: gpu}, x: {constraint: a&b|c}}}", &["trn1"]);
        for (partition, features, expected) in [
            ("gpu", "a", Some("p5.48xlarge")),
            ("cpu", "a b", Some("x")),
            ("cpu", "c", Some("x")),
            ("cpu", "a trn1.32xlarge", Some("trn1.32xlarge")),
            ("cpu", "a", None),
        ] {
            let features = features.split(' ').map(str::to_owned).collect();
            let node = Node { features, partitions: [partition.to_owned()].into(), ..Node::default() };
            assert_eq!(type_of(&site, &node).as_deref(), expected);
        }
    }
}
