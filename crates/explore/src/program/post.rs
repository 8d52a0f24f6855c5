//! A data transfer call, in C.

use fabcheck_scenario::abi;
use fabcheck_scenario::language::call_name;
use fabcheck_scenario::wire::{Form, Post, Segment, Verb};

use super::names::Names;

fn descriptor(segment: &Segment) -> String {
    segment.region.map_or("NULL".into(), |region| format!("fi_mr_desc(mr{region})"))
}

fn array(type_name: &str, items: Vec<String>) -> String {
    if items.is_empty() { "NULL".into() } else { format!("({type_name}[]) {{ {} }}", items.join(", ")) }
}

fn constant(table: abi::Table, value: u32) -> String {
    table.iter().find(|own| own.1 == u64::from(value)).map_or(value.to_string(), |own| format!("FI_{}", own.0))
}

impl Names {
    /// The vector, its descriptors and its length.
    fn vector(&self, post: &Post, segments: &[Segment]) -> [String; 3] {
        let items = segments.iter().map(|segment| format!("{{ {}, {} }}", self.place(segment.at), segment.len));
        let has_descriptors = segments.iter().any(|segment| segment.region.is_some());
        [
            array(if post.verb.is_atomic() { "struct fi_ioc" } else { "struct iovec" }, items.collect()),
            array("void *", segments.iter().filter(|_| has_descriptors).map(descriptor).collect()),
            segments.len().to_string(),
        ]
    }

    /// The buffer, its length and its descriptor.
    fn single(&self, segments: &[Segment]) -> [String; 3] {
        let first = segments.first().copied().unwrap_or(Segment { at: None, len: 0, region: None });
        [self.place(first.at), first.len.to_string(), descriptor(&first)]
    }

    pub fn post(&mut self, post: &Post) -> String {
        self.contexts.extend(post.context.filter(|_| self.op(post.context) == 0));
        let context = match self.op(post.context) {
            0 => "NULL".to_owned(),
            op => format!("context({op}, {})", self.place(post.context)),
        };
        let arguments =
            if post.form == Form::Msg { self.message(post, context) } else { self.arguments(post, context) };
        format!("fi_{}(ep{}, {})", call_name(post.verb, post.form), post.endpoint, arguments.join(", "))
    }

    /// The values to compare, and the room for the result, of the atomics that have them.
    fn operands(post: &Post) -> impl Iterator<Item = &[Segment]> {
        let compare = (post.verb == Verb::CompareAtomic).then_some(&post.compare[..]);
        compare.into_iter().chain((post.verb.is_atomic() && post.verb.fetches()).then_some(&post.result[..]))
    }

    fn arguments(&self, post: &Post, context: String) -> Vec<String> {
        let (av, is_vector) = (self.av_of(post.endpoint), post.form == Form::Vector);
        let mut words = Vec::from(if is_vector { self.vector(post, &post.local) } else { self.single(&post.local) });
        words.truncate(if post.form.injects() { 2 } else { 3 });
        for segments in Self::operands(post) {
            let [buffer, _, descriptor] = self.single(segments);
            words.extend(if is_vector { self.vector(post, segments).into() } else { vec![buffer, descriptor] });
        }
        words.extend(matches!(post.form, Form::Data | Form::InjectData).then(|| format!("{:#x}", post.data)));
        words.push(self.address(av, post.peer));
        words.extend((post.verb.family() == abi::TAGGED).then(|| format!("{:#x}", post.tag)));
        words.extend((post.verb == Verb::Trecv).then(|| format!("{:#x}", post.ignore)));
        words.extend(
            post.remote.first().into_iter().flat_map(|first| <[_; 2]>::from(self.remote(av, post.peer, first))),
        );
        if post.verb.is_atomic() {
            words.extend([constant(abi::DATATYPES, post.datatype), constant(abi::OPS, post.op)]);
        }
        words.extend((!post.form.injects()).then_some(context));
        words
    }

    fn message(&self, post: &Post, context: String) -> Vec<String> {
        let (av, [vector, descriptors, count]) = (self.av_of(post.endpoint), self.vector(post, &post.local));
        let mut fields = format!(
            ".msg_iov = {vector}, .desc = {descriptors}, .iov_count = {count}, .addr = {}, .context = {context}, .data = {:#x}",
            self.address(av, post.peer),
            post.data
        );
        let (suffix, element) = match post.verb.family() {
            abi::TAGGED => ("_tagged", ""),
            abi::RMA => ("_rma", "struct fi_rma_iov"),
            abi::ATOMIC => ("_atomic", "struct fi_rma_ioc"),
            _ => ("", ""),
        };
        if post.verb.family() == abi::TAGGED {
            fields += &format!(", .tag = {:#x}, .ignore = {:#x}", post.tag, post.ignore);
        }
        if post.verb.is_remote() {
            let items = post.remote.iter().map(|remote| {
                let (address, key) = self.remote(av, post.peer, remote);
                format!("{{ {address}, {}, {key} }}", remote.len)
            });
            fields +=
                &format!(", .rma_iov = {}, .rma_iov_count = {}", array(element, items.collect()), post.remote.len());
        }
        if post.verb.is_atomic() {
            let (datatype, op) = (constant(abi::DATATYPES, post.datatype), constant(abi::OPS, post.op));
            fields += &format!(", .datatype = {datatype}, .op = {op}");
        }
        let mut words = vec![format!("&(struct fi_msg{suffix}) {{ {fields} }}")];
        words.extend(Self::operands(post).flat_map(|segments| self.vector(post, segments)));
        words.push(abi::bits(post.flags, &[abi::FLAGS, &[("CLAIM", abi::CLAIM), ("DISCARD", abi::DISCARD)]]));
        words
    }
}
