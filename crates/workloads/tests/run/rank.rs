//! `fabcheck-workload scenario` makes the calls of the wire, on real libfabric.

use crate::devices::stand_ins;
use crate::harness::{Variables, other_libfabrics};
use fabcheck_needs::needs;
use fabcheck_ofi::sys::*;
use fabcheck_scenario::bytes::{digest, fill};
use fabcheck_scenario::wire::*;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

struct Rank {
    child: Child,
    replies: BufReader<ChildStdout>,
}

const LIST: Id = 1;
const FABRIC: Id = 2;
const DOMAIN: Id = 3;
const CQ: Id = 4;
const AV: Id = 5;
const ENDPOINT: Id = 6;
const DATA: Id = 7;
const CONTEXTS: Id = 8;
const REGION: Id = 9;
const QUEUE: Read = Read { cq: CQ, count: 4, from: false, err_data_size: 0 };

impl Rank {
    fn start(variables: Variables) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fabcheck-workload"));
        command.arg("scenario").envs(variables.iter().copied()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn receive(&mut self) -> Vec<Reply> {
        serde_json::from_str(&(&mut self.replies).lines().next().unwrap().unwrap()).unwrap()
    }

    fn calls(&mut self, calls: &[Call]) -> Vec<Reply> {
        self.send(&serde_json::to_string(calls).unwrap());
        self.receive()
    }

    fn call(&mut self, call: Call) -> Reply {
        self.calls(&[call]).remove(0)
    }

    /// Opens an shm endpoint that has itself at address 0. Returns the start of its registered data.
    fn open(&mut self, memory: Memory) -> Remote {
        let hmem = u64::from(memory != Memory::Host);
        let numbers = [
            ("caps", FI_MSG | FI_TAGGED | if hmem == 1 { FI_HMEM } else { FI_RMA | FI_ATOMIC }),
            ("ep_attr.type", FI_EP_RDM.into()),
            ("domain_attr.mr_mode", FI_MR_VIRT_ADDR | (hmem * FI_MR_HMEM)),
        ];
        let numbers = numbers.map(|(path, value)| (path.into(), value)).into();
        let hints =
            Some(Info { numbers, texts: [("fabric_attr.prov_name".into(), "shm".into())].into(), ..Info::default() });
        let (info, domain) = (InfoAt { list: LIST, index: 0 }, DOMAIN);
        let (access, spans) = (FI_SEND | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE, vec![span(0, 4096)]);
        let replies = self.calls(&[
            Call::Alloc { id: DATA, len: 4096, seed: 1, memory },
            Call::Alloc { id: CONTEXTS, len: 4096, seed: 2, memory: Memory::Host },
            Call::GetInfo { id: LIST, version: None, node: None, service: None, flags: 0, hints, limit: 1 },
            Call::Fabric { id: FABRIC, info },
            Call::Domain { id: DOMAIN, fabric: FABRIC, info },
            Call::Cq { id: CQ, domain, size: 0, format: FI_CQ_FORMAT_TAGGED, wait_obj: FI_WAIT_UNSPEC, wait_cond: 0 },
            Call::Av { id: AV, domain, av_type: FI_AV_TABLE, count: 0, flags: 0 },
            Call::Endpoint { id: ENDPOINT, domain, info, changes: Default::default() },
            Call::Bind { object: ENDPOINT, to: CQ, flags: FI_SEND | FI_RECV },
            Call::Bind { object: ENDPOINT, to: AV, flags: 0 },
            Call::Enable { object: ENDPOINT },
            Call::Register { id: REGION, domain, form: RegisterForm::Reg, spans, access, requested_key: 7, flags: 0 },
            Call::GetName { endpoint: ENDPOINT, len: 256 },
        ]);
        let [Reply::Value { value: address, .. }, _, Reply::Infos { infos, .. }, .., Reply::Bytes { bytes, len, .. }] =
            replies.as_slice()
        else {
            panic!("{replies:?}")
        };
        assert_eq!((address % 4096, infos[0].texts["domain_attr.name"].as_str()), (0, "shm"));
        let names = vec![bytes[..*len as usize].to_vec()];
        let inserted = self.call(Call::Insert { av: AV, names, pointers: false, addresses: Some(vec![9]), flags: 0 });
        assert_eq!(inserted, Reply::Inserted { rc: 1, addresses: vec![0], errors: vec![] });
        let virtual_addresses = infos[0].numbers["domain_attr.mr_mode"] & FI_MR_VIRT_ADDR != 0;
        Remote { address: if virtual_addresses { *address } else { 0 }, len: 0, key: 7 }
    }

    /// Makes the posts, and returns `count` events.
    fn transfer(&mut self, posts: &[Post], count: usize) -> Vec<Event> {
        let (mut posts, mut all) = (posts.iter().peekable(), Vec::new());
        for _ in 0..10_000 {
            while posts.next_if(|&post| self.call(Call::Post(post.clone())).rc() == 0).is_some() {}
            let Reply::Polled { events, .. } = self.call(Call::Poll { queues: vec![QUEUE], counters: vec![], ms: 1 })
            else {
                panic!("not a poll's reply")
            };
            all.extend(events);
            if posts.peek().is_none() && all.len() >= count {
                return all;
            }
        }
        panic!("only {all:?} came, and {:?} was not posted", posts.peek())
    }

    fn load(&mut self, offset: u64, len: u64) -> Vec<u8> {
        let Reply::Bytes { bytes, .. } = self.call(Call::Load { span: span(offset, len) }) else { panic!("no bytes") };
        bytes
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let status = self.child.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "{status}");
    }
}

fn span(offset: u64, len: u64) -> Span {
    Span { at: Place { buffer: DATA, offset }, len }
}

fn segments(ranges: &[(u64, u64)]) -> Vec<Segment> {
    ranges.iter().map(|&(offset, len)| Segment { at: Some(span(offset, 0).at), len, region: Some(REGION) }).collect()
}

fn post(verb: Verb, form: Form, ranges: &[(u64, u64)]) -> Post {
    let context = Some(Place { buffer: CONTEXTS, offset: 64 * verb as u64 });
    Post { endpoint: ENDPOINT, verb, form, local: segments(ranges), context, tag: 5, data: 6, ..Post::default() }
}

fn every_form_of_a_message_arrives(variables: Variables, memory: Memory, forms: &[Form]) {
    let mut rank = Rank::start(variables);
    rank.open(memory);
    for (seed, &form) in (10..).zip(forms) {
        for (send, receive) in [(Verb::Send, Verb::Recv), (Verb::Tsend, Verb::Trecv)] {
            rank.call(Call::Fill { span: span(0, 100), seed: seed + 100 * send as u64 });
            let injected = matches!(form, Form::Inject | Form::InjectData);
            let receive_form = if matches!(form, Form::Vector | Form::Msg) { form } else { Form::Plain };
            let posts = [post(receive, receive_form, &[(200, 150)]), post(send, form, &[(0, 100)])];
            let events = rank.transfer(&posts, if injected { 1 } else { 2 });
            let received = events.iter().find_map(|event| match event {
                Event::Entry { entry, .. } if entry.flags.unwrap() & FI_RECV != 0 => Some(entry),
                _ => None,
            });
            let entry = received.unwrap_or_else(|| panic!("{form:?}: {events:?}"));
            assert_eq!(entry.len, Some(100));
            assert!(send == Verb::Send || entry.tag == Some(5));
            assert!(!matches!(form, Form::Data | Form::InjectData) || entry.data == Some(6));
            let mut sent = [0; 100];
            fill(&mut sent, seed + 100 * send as u64);
            let digests = rank.call(Call::Digest { spans: vec![span(200, 100)] });
            assert_eq!(digests, Reply::Values { rc: 0, values: vec![digest(&sent)] }, "{send:?} {form:?}");
        }
    }
}

const FORMS: [Form; 6] = [Form::Plain, Form::Vector, Form::Msg, Form::Data, Form::Inject, Form::InjectData];

#[test]
fn messages() {
    every_form_of_a_message_arrives(&[], Memory::Host, &FORMS);
}

#[needs(libfabrics)]
#[test]
fn messages_on_other_versions() {
    for folder in other_libfabrics() {
        every_form_of_a_message_arrives(&[("LD_LIBRARY_PATH", &folder)], Memory::Host, &FORMS);
    }
}

#[needs(hmem)]
#[test]
fn messages_in_cuda_memory() {
    let folder = stand_ins();
    let path = format!("{}/lib:{}", std::env::var("FABCHECK_HMEM_PREFIX").unwrap(), folder.path().display());
    let variables = [("LD_LIBRARY_PATH", &*path), ("FABCHECK_CUDA_DEVICES", "1"), ("FABCHECK_NEURON_DEVICES", "0")];
    every_form_of_a_message_arrives(&variables, Memory::Cuda, &FORMS[..4]);
}

#[test]
fn rma_and_atomics_in_every_form() {
    let mut rank = Rank::start(&[]);
    let base = rank.open(Memory::Host);
    let store = |offset, value: u64| Call::Store { at: span(offset, 0).at, bytes: value.to_ne_bytes().into() };
    for form in [Form::Plain, Form::Vector, Form::Msg] {
        // The operand, the target, the value to compare with, and the result.
        rank.calls(&[store(0, 3), store(8, 0), store(16, 9), store(24, 0)]);
        for (verb, op, len, local, target, result) in [
            (Verb::Write, 0, 8, 0, 3, 0),
            (Verb::Atomic, FI_SUM, 1, 0, 6, 0),
            (Verb::FetchAtomic, FI_SUM, 1, 0, 9, 6),
            (Verb::CompareAtomic, FI_CSWAP, 1, 0, 3, 9),
            (Verb::Read, 0, 8, 24, 3u64, 3u64),
        ] {
            let remote = vec![Remote { address: base.address + 8, len, ..base }];
            let (compare, results, datatype) = (segments(&[(16, 1)]), segments(&[(24, 1)]), FI_UINT64);
            rank.transfer(
                &[Post { remote, op, datatype, compare, result: results, ..post(verb, form, &[(local, len)]) }],
                1,
            );
            rank.transfer(&[], 0);
            let expected = [target, result].map(|value| value.to_ne_bytes().to_vec());
            assert_eq!([rank.load(8, 8), rank.load(24, 8)], expected, "{verb:?} {form:?}");
        }
    }
}

#[test]
fn a_cancelled_receive_is_an_error_entry_and_a_refused_close_keeps_the_object() {
    let mut rank = Rank::start(&[]);
    rank.open(Memory::Host);
    let receive = post(Verb::Trecv, Form::Plain, &[(0, 10)]);
    rank.calls(&[Call::Post(receive.clone()), Call::Cancel { endpoint: ENDPOINT, context: receive.context.unwrap() }]);
    assert_eq!(rank.calls(&[Call::Close { object: CQ }, Call::Nothing]), [Reply::Done { rc: -(FI_EBUSY as i64) }]);
    let events = rank.transfer(&[], 1);
    assert!(matches!(&events[0], Event::Error { error, .. } if error.err == FI_ECANCELED as i32), "{events:?}");
}

#[test]
fn another_line_ends_a_poll() {
    let mut rank = Rank::start(&[]);
    rank.send(&serde_json::to_string(&[Call::Poll { queues: vec![], counters: vec![], ms: u32::MAX }]).unwrap());
    rank.send(r#"["nothing"]"#);
    assert!(matches!(rank.receive()[..], [Reply::Polled { .. }]));
    assert_eq!(rank.receive(), [Reply::Done { rc: 0 }]);
}

#[test]
fn remapping_keeps_the_address_and_changes_the_bytes() {
    let mut rank = Rank::start(&[]);
    rank.call(Call::Alloc { id: DATA, len: 64, seed: 1, memory: Memory::Host });
    assert_eq!(rank.calls(&[Call::Remap { buffer: DATA, seed: 2 }, Call::Fork]), vec![Reply::Done { rc: 0 }; 2]);
    let mut expected = [0; 64];
    fill(&mut expected, 2);
    assert_eq!(rank.load(0, 64), expected);
}

#[test]
fn a_call_that_cannot_be_made_is_invalid_and_the_rank_goes_on() {
    let mut rank = Rank::start(&[]);
    rank.open(Memory::Host);
    for (call, cause) in [
        (Call::Enable { object: 99 }, "no Endpoint with id 99"),
        (Call::Signal { cq: AV }, "no CompletionQueue with id 5"),
        (Call::Post(post(Verb::Send, Form::Plain, &[(4090, 7)])), "outside a buffer"),
        (Call::Post(post(Verb::Recv, Form::Inject, &[(0, 1)])), "no Inject form of Recv"),
        (Call::Alloc { id: DATA, len: 1, seed: 0, memory: Memory::Host }, "in use"),
        (Call::GetName { endpoint: ENDPOINT, len: u64::MAX }, "over the limit"),
    ] {
        let reply = rank.call(call);
        assert!(matches!(&reply, Reply::Invalid { why } if why.contains(cause)), "{reply:?}");
    }
    rank.send("hello");
    assert!(matches!(rank.receive()[..], [Reply::Invalid { .. }]));
}
