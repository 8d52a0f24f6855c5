//! Contexts, and each thread's stack of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};
use std::mem::ManuallyDrop;
use std::sync::Mutex;

use super::device;
use super::error::{Error, Status, give, require};
use super::error::{INVALID_CONTEXT, INVALID_DEVICE, INVALID_VALUE, PEER_ACCESS_ALREADY_ENABLED};
use crate::memory::{self, Context};
use crate::{Out, lock, new_handle};

struct State {
    device: c_int,
    primary: bool,
    /// A primary context keeps its handle while nobody retains it, but cannot be used.
    users: u32,
    held_by_runtime: bool,
    peers: Vec<usize>,
}

type Contexts = BTreeMap<usize, State>;

static CONTEXTS: Mutex<Contexts> = Mutex::new(BTreeMap::new());

thread_local! {
    // Never dropped: libfabric's destructor calls CUDA after thread-local ones have run.
    static STACK: ManuallyDrop<RefCell<Vec<usize>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn with_stack<T>(act: impl FnOnce(&mut Vec<usize>) -> T) -> T {
    STACK.with(|stack| act(&mut stack.borrow_mut()))
}

fn top() -> usize {
    with_stack(|stack| stack.last().copied().unwrap_or(0))
}

pub fn live(handle: usize) -> Result<Context, Error> {
    device::initialized()?;
    let contexts = lock(&CONTEXTS);
    let state = contexts.get(&handle).filter(|state| state.users > 0);
    let device = state.ok_or(INVALID_CONTEXT)?.device;
    Ok(Context { handle, device })
}

pub fn current() -> Result<Context, Error> {
    live(top())
}

fn create(contexts: &mut Contexts, device: c_int, primary: bool) -> usize {
    let handle = new_handle();
    let state = State { device, primary, users: u32::from(!primary), held_by_runtime: false, peers: Vec::new() };
    contexts.insert(handle, state);
    handle
}

fn with_primary<T>(device: c_int, act: impl FnOnce(usize, &mut State) -> T) -> Result<T, Error> {
    device::exists(device)?;
    let mut contexts = lock(&CONTEXTS);
    let known = contexts.iter().find(|(_, state)| state.primary && state.device == device);
    let handle = match known {
        Some((&handle, _)) => handle,
        None => create(&mut contexts, device, true),
    };
    Ok(act(handle, contexts.get_mut(&handle).ok_or(INVALID_CONTEXT)?))
}

/// Makes the device's primary context current, retained once on the runtime's behalf.
pub fn bind_for_runtime(device: c_int) -> Status {
    cuCtxSetCurrent(with_primary(device, |handle, state| {
        state.users += u32::from(!state.held_by_runtime);
        state.held_by_runtime = true;
        handle
    })?)
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<usize>, device: c_int) -> Status {
    let context = context.ok_or(INVALID_VALUE)?;
    with_primary(device, |handle, state| {
        state.users += 1;
        context.write(handle);
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> Status {
    let (handle, last) = with_primary(device, |handle, state| {
        state.users = state.users.checked_sub(1).ok_or(INVALID_CONTEXT)?;
        if state.users == 0 {
            state.held_by_runtime = false;
            state.peers.clear();
        }
        Ok((handle, state.users == 0))
    })??;
    if last {
        memory::release_all(Context { handle, device });
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease(device: c_int) -> Status {
    cuDevicePrimaryCtxRelease_v2(device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(context: Out<usize>, _flags: c_uint, device: c_int) -> Status {
    device::exists(device)?;
    let context = context.ok_or(INVALID_VALUE)?;
    let handle = create(&mut lock(&CONTEXTS), device, false);
    cuCtxPushCurrent_v2(*context.write(handle))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(handle: usize) -> Status {
    let context = live(handle)?;
    let mut contexts = lock(&CONTEXTS);
    require(contexts.get(&handle).is_some_and(|state| !state.primary), INVALID_CONTEXT)?;
    contexts.remove(&handle);
    drop(contexts);
    with_stack(|stack| stack.pop_if(|top| *top == handle));
    memory::release_all(context);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(handle: usize) -> Status {
    live(handle)?;
    with_stack(|stack| stack.push(handle));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(popped: Out<usize>) -> Status {
    device::initialized()?;
    let handle = with_stack(Vec::pop).ok_or(INVALID_CONTEXT)?;
    if let Some(popped) = popped {
        popped.write(handle);
    }
    Ok(())
}

/// Replaces the top of the stack; null only removes it.
#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(handle: usize) -> Status {
    device::initialized()?;
    let next = (handle != 0).then(|| live(handle)).transpose()?;
    with_stack(|stack| {
        stack.pop();
        stack.extend(next.map(|context| context.handle));
    });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<usize>) -> Status {
    device::initialized()?;
    give(context, top())
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetDevice(device: Out<c_int>) -> Status {
    give(device, current()?.device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    current().map(|_| super::pending::finish())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxEnablePeerAccess(peer: usize, flags: c_uint) -> Status {
    let own = current()?;
    require(flags == 0, INVALID_VALUE)?;
    require(live(peer)?.device != own.device, INVALID_DEVICE)?;
    let mut contexts = lock(&CONTEXTS);
    let peers = &mut contexts.get_mut(&own.handle).ok_or(INVALID_CONTEXT)?.peers;
    require(!peers.contains(&peer), PEER_ACCESS_ALREADY_ENABLED)?;
    peers.push(peer);
    Ok(())
}
