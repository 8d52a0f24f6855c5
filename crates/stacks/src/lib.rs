//! Records a program's stack when it crashes, or when the agent asks for it before a timeout's kill.
//!
//! It is preloaded, so it needs no debugger on the host and no right to trace. It replaces no function, and only
//! installs handlers. It does so after the program's libraries have, and passes each crash on to theirs.
//!
//! It appends lines to the file that `FABCHECK_STACKS` names. Each starts with the thread's id, and has tabs:
//!
//! | Line | Meaning |
//! |---|---|
//! | `TID begin PID SIGNAL NAME` | The thread got that signal |
//! | `TID frame INTERRUPTED OFFSET SYMBOL FILE` | Innermost first. `INTERRUPTED` is 1 where a signal arrived |
//! | `TID end` | The stack is whole |
//!
//! The handlers allocate nothing, since the heap may be what broke.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::ptr;
use std::sync::OnceLock;

const CRASHES: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE];
/// The agent's request for a stack. Linux itself never sends it.
const REQUEST: c_int = libc::SIGSTKFLT;
const MAX_FRAMES: usize = 64;
/// Ends a crashed program whose stack cannot be read because another thread holds the loader's lock.
const LIMIT_SECONDS: u32 = 5;
const RTLD_DL_LINKMAP: c_int = 2;

struct Setup {
    file: CString,
    program: CString,
    earlier: [libc::sigaction; CRASHES.len()],
}

static SETUP: OnceLock<Setup> = OnceLock::new();

/// The public start of the loader's record of an object.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut Walk) -> c_int, walk: *mut Walk) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, interrupted: *mut c_int) -> usize;
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

/// AddressSanitizer refuses to start behind a preloaded library, which might hide its `malloc`. This one does not.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

extern "C" fn start() {
    let Some(file) = std::env::var_os("FABCHECK_STACKS").and_then(|file| CString::new(file.into_vec()).ok()) else {
        return;
    };
    let program = CString::new(std::env::current_exe().unwrap_or_default().into_os_string().into_vec());
    // SAFETY: all zeroes is a valid `sigaction`, and the handlers have the form that `SA_SIGINFO` asks for.
    unsafe {
        let current = |signal| {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        };
        SETUP.get_or_init(|| Setup { file, program: program.unwrap_or_default(), earlier: CRASHES.map(current) });
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        for signal in CRASHES.into_iter().chain([REQUEST]).filter(|own| current(*own).sa_sigaction != libc::SIG_IGN) {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    let Some(setup) = SETUP.get() else { return };
    // SAFETY: the earlier action is the one that the kernel gave out, and `info` is null or valid.
    unsafe {
        let errno = *libc::__errno_location();
        if let Some(index) = CRASHES.iter().position(|crash| *crash == signal) {
            libc::sigaction(signal, &setup.earlier[index], ptr::null_mut());
            let alarm = libc::alarm(LIMIT_SECONDS);
            record(setup, signal);
            libc::alarm(alarm);
            // A fault comes again by itself once this returns. A signal that was sent does not.
            if info.as_ref().is_none_or(|info| info.si_code <= 0) {
                libc::raise(signal);
            }
        } else {
            record(setup, signal);
        }
        *libc::__errno_location() = errno;
    }
}

#[repr(C)]
struct Walk {
    fd: c_int,
    frames: usize,
}

impl Walk {
    /// One write, so that the lines of two threads do not mix.
    fn line(&self, fields: std::fmt::Arguments<'_>, texts: &[&CStr]) {
        let mut buffer = [0; 640];
        let mut rest = &mut buffer[..639];
        // SAFETY: the call takes no pointer.
        let _ = write!(rest, "{}\t{fields}", unsafe { libc::syscall(libc::SYS_gettid) });
        texts.iter().for_each(|text| _ = rest.write(b"\t").and(rest.write(text.to_bytes())));
        let length = 639 - rest.len();
        buffer[length] = b'\n';
        // SAFETY: the buffer has that many bytes.
        unsafe { libc::syscall(libc::SYS_write, self.fd, buffer.as_ptr(), length + 1) };
    }
}

fn record(setup: &Setup, signal: c_int) {
    let mut name = [0u8; 17];
    // SAFETY: the path is a C string, a thread's name has at most 16 bytes, and the walk outlives the unwinding.
    unsafe {
        let fd = libc::open(setup.file.as_ptr(), libc::O_WRONLY | libc::O_APPEND | libc::O_CLOEXEC);
        let mut walk = Walk { fd, frames: 0 };
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        walk.line(format_args!("begin\t{}\t{signal}", libc::getpid()), &[name]);
        _Unwind_Backtrace(visit, &mut walk);
        walk.line(format_args!("end"), &[]);
        libc::close(fd);
    }
}

/// Returns 0 to go on.
unsafe extern "C" fn visit(context: *mut c_void, walk: *mut Walk) -> c_int {
    // SAFETY: the unwinder gives a valid context and the caller's walk, and the loader's strings are C strings.
    unsafe {
        let (walk, mut interrupted) = (&mut *walk, 0);
        // A return address is that of the instruction after the call.
        let address = _Unwind_GetIPInfo(context, &mut interrupted).saturating_sub(usize::from(interrupted == 0));
        let (mut info, mut object) = (std::mem::zeroed(), ptr::null_mut());
        let text = |text: *const c_char| if text.is_null() { c"" } else { CStr::from_ptr(text) };
        if libc::dladdr1(address as _, &mut info, &mut object, RTLD_DL_LINKMAP) != 0 {
            let LinkMap { bias, name } = object.cast::<LinkMap>().read();
            let program = SETUP.get().map_or(c"", |setup| &setup.program);
            let file = Some(text(name)).filter(|name| !name.is_empty()).unwrap_or(program);
            walk.line(format_args!("frame\t{interrupted}\t{:#x}", address - bias), &[text(info.dli_sname), file]);
        }
        walk.frames += 1;
        c_int::from(walk.frames >= MAX_FRAMES)
    }
}
