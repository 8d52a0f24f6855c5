//! The statements for each call of the wire.

use fabcheck_scenario::abi;
use fabcheck_scenario::model::Rule;
use fabcheck_scenario::wire::{Call, Id, Info, InfoAt, Read, RegisterForm, Reply, Span};

use super::names::{Buffer, Region};
use super::record::Made;
use super::{Writer, literal};

/// A libfabric call, with what must come before and after it.
#[derive(Default)]
struct Invocation {
    before: Vec<String>,
    call: String,
    after: Vec<String>,
}

fn just(call: String) -> Invocation {
    Invocation { call, ..Invocation::default() }
}

fn writing(what: &str, call: String) -> Invocation {
    Invocation { call, after: vec![format!("check_output({what:?});")], before: Vec::new() }
}

fn info(at: &InfoAt) -> String {
    format!("nth(info{}, {})", at.list, at.index)
}

/// The name of a value, among the constants whose names start with `prefix`.
fn named(prefix: &str, value: u32) -> String {
    let found = abi::OTHERS.iter().find(|own| own.0.starts_with(prefix) && own.1 == u64::from(value));
    found.map_or(value.to_string(), |own| format!("FI_{}", own.0))
}

fn hints(given: &Info) -> Vec<String> {
    let number = |(path, &value): (&String, &u64)| match path.rsplit('.').next() {
        Some("caps" | "op_flags") => {
            abi::bits(value & 0xffff_ffff, &[abi::FLAGS]) + &format!(" | {:#x}", value >> 32 << 32)
        }
        Some("mode") => abi::bits(value, &[abi::MODES]),
        Some("mr_mode") => abi::bits(value, &[abi::MR_MODES]),
        Some("msg_order") => abi::bits(value, &[abi::ORDERS]),
        Some("type") => named("EP_", value as u32),
        _ => value.to_string(),
    };
    let numbers = given.numbers.iter().map(|field| (field.0, number(field).replace(" | 0x0", "")));
    let texts = given.texts.iter().map(|(path, text)| (path, literal(text)));
    let fields = numbers.chain(texts).map(|(path, value)| format!("hints->{} = {value};", path.replace('.', "->")));
    ["hints = fi_allocinfo();".to_owned()].into_iter().chain(fields).collect()
}

impl Writer<'_> {
    /// `is_last` says that no later call of the run was libfabric's, so that a wrong result was this one's.
    pub(super) fn statements(&mut self, made: &Made, is_last: bool) -> Vec<String> {
        let is_blamed = is_last && self.finding.claim.is_none();
        // POST() tries again by itself.
        if matches!(made.call, Call::Post(_)) && abi::is(made.rc(), &[abi::EAGAIN]) && !is_blamed {
            return Vec::new();
        }
        let Some(Invocation { before, call, after }) = self.invocation(made) else { return self.on_memory(made) };
        let must_succeed = made.reply.is_some() && made.rc() >= 0 || is_blamed && self.finding.rule == Rule::Accepted;
        let call = match made.call {
            Call::Post(_) if must_succeed => format!("POST({call});"),
            Call::Post(_) => format!("RETRY({call});"),
            Call::Close { .. } if is_blamed && self.finding.rule == Rule::Busy => {
                format!("EXPECT({call} == -FI_EBUSY);")
            }
            _ if must_succeed && !made.blocks() => format!("OK({call});"),
            _ => format!("rc = {call};"),
        };
        let is_woken = made.blocks() && self.finding.rule == Rule::Wakes;
        let repeats = made.reply.as_ref().filter(|_| is_blamed || is_woken).and_then(|reply| self.repeats(made, reply));
        let verdict = repeats.map(|same| format!("if ({same}) FAIL(\"%s\", {});", literal(&self.finding.came)));
        before.into_iter().chain([call]).chain(after).chain(verdict).collect()
    }

    fn on_memory(&mut self, made: &Made) -> Vec<String> {
        let at = |span: &Span| self.names.place(Some(span.at));
        vec![match &made.call {
            &Call::Alloc { id, len, seed, .. } => {
                let address = if let Some(Reply::Value { value, .. }) = made.reply { value } else { 0 };
                self.names.buffers.insert(id, Buffer { process: made.process, address, len });
                format!("{} = map(NULL, {len}, {seed});", self.names.declare(id, "buf"))
            }
            Call::Remap { buffer, seed } => {
                let len = self.names.buffers[buffer].len;
                format!("munmap(buf{buffer}, {len}), map(buf{buffer}, {len}, {seed});")
            }
            Call::Fill { span, seed } if self.is_about_bytes() => {
                format!("fill({}, {}, {seed:#x});", at(span), span.len)
            }
            Call::Store { at, bytes } if self.is_about_bytes() => {
                format!("memcpy({}, {}, {});", self.names.place(Some(*at)), literal(bytes), bytes.len())
            }
            Call::Exit => "leave();".into(),
            Call::Fork => "if (fork()) wait(NULL); else _exit(0);".into(),
            _ => return Vec::new(),
        }]
    }

    fn invocation(&mut self, made: &Made) -> Option<Invocation> {
        let names = &mut self.names;
        let mut new = |id: &Id, kind| format!("&{}", names.declare(*id, kind));
        Some(match &made.call {
            Call::GetInfo { id, version, node, flags, hints: given, .. } => {
                let version =
                    version.map_or("fi_version()".into(), |own| format!("FI_VERSION({}, {})", own >> 16, own & 0xffff));
                let node = if node.is_some() { "\"127.0.0.1\"" } else { "NULL" };
                let call = format!("fi_getinfo({version}, {node}, NULL, {flags:#x}, hints, {})", new(id, "info"));
                // A mended build may find nothing where this one broke the hints.
                let call = if self.finding.rule == Rule::Hints { format!("or_nothing({call})") } else { call };
                Invocation { before: given.as_ref().map_or(vec!["hints = NULL;".into()], hints), ..just(call) }
            }
            Call::Fabric { id, info: at } => {
                just(format!("fi_fabric({}->fabric_attr, {}, NULL)", info(at), new(id, "fabric")))
            }
            Call::Domain { id, fabric, info: at } => {
                just(format!("fi_domain(fabric{fabric}, {}, {}, NULL)", info(at), new(id, "domain")))
            }
            Call::Endpoint { id, domain, info: at, .. } => {
                just(format!("fi_endpoint(domain{domain}, {}, {}, NULL)", info(at), new(id, "ep")))
            }
            Call::Cq { id, domain, size, format, wait_obj, wait_cond } => {
                let (format, wait) = (named("CQ_FORMAT_", *format), named("WAIT_", *wait_obj));
                let attr = format!(".size = {size}, .format = {format}, .wait_obj = {wait}, .wait_cond = {wait_cond}");
                just(format!("fi_cq_open(domain{domain}, &(struct fi_cq_attr) {{ {attr} }}, {}, NULL)", new(id, "cq")))
            }
            Call::Counter { id, domain, wait_obj, .. } => {
                let attr = format!("&(struct fi_cntr_attr) {{ .wait_obj = {} }}", named("WAIT_", *wait_obj));
                just(format!("fi_cntr_open(domain{domain}, {attr}, {}, NULL)", new(id, "cntr")))
            }
            Call::Av { id, domain, av_type, count, .. } => {
                let attr = format!("&(struct fi_av_attr) {{ .type = {}, .count = {count} }}", named("AV_", *av_type));
                just(format!("fi_av_open(domain{domain}, {attr}, {}, NULL)", new(id, "av")))
            }
            Call::Register { .. } => self.register(made)?,
            Call::Bind { object, to, flags } => {
                names.bound.entry(*object).or_default().push(*to);
                let flags = abi::bits(*flags, &[abi::FLAGS, &[("SELECTIVE_COMPLETION", abi::SELECTIVE_COMPLETION)]]);
                just(format!("bind_object(ep{object}, &{}->fid, {flags})", names.of(*to)))
            }
            Call::Enable { object } => {
                Invocation { after: self.watch(*object), ..just(format!("fi_enable(ep{object})")) }
            }
            Call::Close { object } if names.kind(*object) == "info" => return None,
            Call::Close { object } => just(format!("close_object(&{}->fid)", names.of(*object))),
            Call::Control { object, command, value } => {
                just(format!("fi_control(&{}->fid, {command}, &(uint64_t) {{ {value:#x} }})", names.of(*object)))
            }
            Call::GetOpt { endpoint, level, name, len } => {
                writing("optval", format!("fi_getopt(&ep{endpoint}->fid, {level}, {name}, output({len}), &len)"))
            }
            Call::SetOpt { endpoint, level, name, value } => {
                just(format!("fi_setopt(&ep{endpoint}->fid, {level}, {name}, {}, {})", literal(value), value.len()))
            }
            Call::Post(post) => just(names.post(post)),
            Call::Cancel { endpoint, context } => {
                just(format!("fi_cancel(&ep{endpoint}->fid, {})", names.place(Some(*context))))
            }
            Call::AtomicValid { object, datatype, op, flags } if names.kind(*object) == "domain" => just(format!(
                "fi_query_atomic(domain{object}, {datatype}, {op}, output(sizeof(struct fi_atomic_attr)), {flags:#x})"
            )),
            Call::AtomicValid { object, datatype, op, flags } => {
                let kinds = [(abi::FETCH_ATOMIC, "fetch_"), (abi::COMPARE_ATOMIC, "compare_")];
                let kind = kinds.iter().find(|kind| flags & kind.0 != 0).map_or("", |kind| kind.1);
                just(format!("fi_{kind}atomicvalid(ep{object}, {datatype}, {op}, &len)"))
            }
            Call::ProgressThread { cq } => just(format!("start_progress_thread(cq{cq})")),
            Call::Signal { cq } => just(format!("fi_cq_signal(cq{cq})")),
            Call::ReadErr { queue } => just(format!("(read_error(queue_of(cq{})), 0)", queue.cq)),
            Call::CounterChange { counter, set, errors, value } => {
                let name = format!("{}{}", if *set { "set" } else { "add" }, if *errors { "err" } else { "" });
                just(format!("fi_cntr_{name}(cntr{counter}, {value})"))
            }
            _ => self.on_addresses(made).or_else(|| blocking(made))?,
        })
    }

    fn register(&mut self, made: &Made) -> Option<Invocation> {
        let Call::Register { id, domain, form, spans, access, requested_key, flags } = &made.call else { return None };
        let (region, access, start) =
            (self.names.declare(*id, "mr"), abi::bits(*access, &[abi::FLAGS]), spans.first()?.at);
        let pieces =
            Vec::from_iter(spans.iter().map(|span| format!("{}, {}", self.names.place(Some(span.at)), span.len)));
        let (vector, count) = (format!("(struct iovec[]) {{ {{ {} }} }}", pieces.join(" }, { ")), spans.len());
        let rest = format!("{access}, 0, {requested_key}, {flags}, &{region}, NULL");
        let call = match form {
            RegisterForm::Reg => format!("fi_mr_reg(domain{domain}, {}, {rest})", pieces[0]),
            RegisterForm::Regv => format!("fi_mr_regv(domain{domain}, {vector}, {count}, {rest})"),
            RegisterForm::Regattr => {
                let attr = format!(
                    ".mr_iov = {vector}, .iov_count = {count}, .access = {access}, .requested_key = {requested_key}"
                );
                format!("fi_mr_regattr(domain{domain}, &(struct fi_mr_attr) {{ {attr} }}, {flags}, &{region})")
            }
        };
        let mut after = Vec::new();
        if let Some(Reply::Value { rc: 0, value: key }) = made.reply.clone().filter(|_| access.contains("REMOTE")) {
            self.names.regions.push(Region { id: *id, process: made.process, key, start });
            after.push(format!(
                "shared->key[{id}] = fi_mr_key({region}), shared->base[{0}] = (uintptr_t) buf{0};",
                start.buffer
            ));
        }
        Some(Invocation { after, ..just(call) })
    }

    /// From now on, progress reads what the endpoint is bound to, in the way that the run did.
    fn watch(&mut self, endpoint: Id) -> Vec<String> {
        let mut statements = Vec::new();
        for id in self.names.bound.get(&endpoint).cloned().unwrap_or_default() {
            let is_new = self.names.watched.insert(id);
            let reads = self.transcript.calls().flat_map(|made| match &made.call {
                Call::Poll { queues, .. } => queues.clone(),
                Call::Sread { queue, .. } | Call::ReadErr { queue } => vec![*queue],
                _ => Vec::new(),
            });
            let usual = Read { cq: id, count: 1, from: false, err_data_size: 0 };
            let Read { count, from, err_data_size, .. } = reads.into_iter().find(|read| read.cq == id).unwrap_or(usual);
            let format = self.transcript.calls().find_map(|made| match made.call {
                Call::Cq { id: own, format, .. } if own == id => Some(format as usize),
                _ => None,
            });
            let entry = format.map(|format| ["tagged_", "", "msg_", "data_", "tagged_"][format.min(4)]);
            statements.extend(match entry.filter(|_| is_new) {
                Some(entry) => Some(format!(
                    "queues[queue_count++] = (struct queue) {{ cq{id}, sizeof(struct fi_cq_{entry}entry), {count}, {err_data_size}, {} }};",
                    u8::from(from)
                )),
                None => (is_new && self.names.kind(id) == "cntr").then(|| format!("counters[counter_count++] = cntr{id};")),
            });
        }
        statements
    }

    fn on_addresses(&mut self, made: &Made) -> Option<Invocation> {
        let names = &mut self.names;
        let slot = |all: &[(Vec<u8>, usize)], name: &Vec<u8>| all.iter().rposition(|own| own.0 == *name).unwrap_or(0);
        Some(match &made.call {
            Call::GetName { endpoint, len } => {
                let mut invocation = writing("addr", format!("fi_getname(&ep{endpoint}->fid, output({len}), &len)"));
                if let Some(Reply::Bytes { rc: 0, bytes, len }) = &made.reply {
                    let slot = names.endpoint_names.len();
                    invocation
                        .after
                        .push(format!("memcpy(shared->name[{slot}].bytes, out, shared->name[{slot}].len = len);"));
                    names.endpoint_names.push((bytes.iter().copied().take(*len as usize).collect(), made.process));
                }
                invocation
            }
            Call::Insert { av, names: inserted, flags, .. } => {
                let (first, mut before) = (names.addresses.len(), vec!["len = 0;".to_owned()]);
                for (index, name) in inserted.iter().enumerate() {
                    let slot = slot(&names.endpoint_names, name);
                    let given = if let Some(Reply::Inserted { addresses, .. }) = &made.reply {
                        addresses.get(index)
                    } else {
                        None
                    };
                    names.addresses.push((
                        *av,
                        given.copied().unwrap_or(u64::MAX - 1),
                        names.endpoint_names.get(slot)?.1,
                    ));
                    before.push(format!("memcpy(out + len, shared->name[{slot}].bytes, shared->name[{slot}].len), len += shared->name[{slot}].len;"));
                }
                let call = format!("fi_av_insert(av{av}, out, {}, &addr[{first}], {flags:#x}, NULL)", inserted.len());
                Invocation { before, call, after: vec![format!("EXPECT(rc == {});", inserted.len())] }
            }
            Call::Remove { av, addresses, .. } => {
                let listed = Vec::from_iter(addresses.iter().map(|address| names.address(*av, *address))).join(", ");
                just(format!("fi_av_remove(av{av}, (fi_addr_t[]) {{ {listed} }}, {}, 0)", addresses.len()))
            }
            Call::Lookup { av, address, len } => {
                writing("addr", format!("fi_av_lookup(av{av}, {}, output({len}), &len)", names.address(*av, *address)))
            }
            Call::StrAddr { av, name, len } => {
                let slot = slot(&names.endpoint_names, name);
                writing(
                    "buf",
                    format!("fi_av_straddr(av{av}, shared->name[{slot}].bytes, output({len}), &len) == out ? 0 : -1"),
                )
            }
            _ => return None,
        })
    }
}

fn blocking(made: &Made) -> Option<Invocation> {
    let (call, waker) = match made.call {
        Call::Sread { queue: Read { cq, .. }, timeout_ms, signal_after_ms, .. } => (
            format!("read_queue(queue_of(cq{cq}), &(int) {{ {timeout_ms} }})"),
            signal_after_ms.map(|ms| format!("start_waker(cq{cq}, NULL, {ms});")),
        ),
        Call::CounterWait { counter, threshold, timeout_ms, adderr_after_ms } => (
            format!("fi_cntr_wait(cntr{counter}, {threshold}, {timeout_ms})"),
            adderr_after_ms.map(|ms| format!("start_waker(NULL, cntr{counter}, {ms});")),
        ),
        Call::WaitFd { fabric, object, timeout_ms } => {
            (format!("wait_on_descriptor(fabric{fabric}, &cq{object}->fid, {timeout_ms})"), None)
        }
        _ => return None,
    };
    let after = Vec::from_iter(waker.as_ref().map(|_| "stop_waker();".to_owned()));
    Some(Invocation {
        before: waker.into_iter().chain(made.blocks().then(|| "will_block();".into())).collect(),
        call,
        after,
    })
}
