//! hipRTC, which turns source into a code object. hip-runtime-sys does not cover it, and from
//! ROCm 7 it is only in a library of its own, so it is found at run time.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;
use std::sync::OnceLock;

use libloading::Library;

use crate::backend::gpu::table::{Function, Handle, Status, call, functions, returned};
use crate::{Error, Result, hip_code};

type Texts = *const *const c_char;

functions! {
    Calls {
        version(*mut c_int, *mut c_int);
        create(*mut Handle, *const c_char, *const c_char, c_int, Texts, Texts);
        compile(Handle, c_int, Texts);
        log_size(Handle, *mut u64);
        log(Handle, *mut u8);
        code_size(Handle, *mut u64);
        code(Handle, *mut u8);
        destroy(*mut Handle);
    }
}

pub(super) struct Compiler {
    calls: Calls,
    _library: Library,
}

/// Destroys a program when dropped.
struct Program<'a>(&'a Compiler, Handle);

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and this is its only handle.
        unsafe { (self.0.calls.destroy.call)(&mut self.1) };
    }
}

impl Compiler {
    /// The compiler that goes with this major version of the runtime. It stays loaded.
    pub(super) fn get(major: c_int) -> Result<&'static Self> {
        static COMPILER: OnceLock<Result<Compiler, String>> = OnceLock::new();
        let compiler = COMPILER.get_or_init(|| Self::load(major)).as_ref();
        compiler.map_err(|reason| Error::Unavailable { backend: "hip", reason: reason.clone() })
    }

    fn load(major: c_int) -> Result<Self, String> {
        let name = format!("libhiprtc.so.{major}");
        // SAFETY: hipRTC is made to be loaded at any time.
        let open = |name: &str| unsafe { Library::new(name) };
        let library = open(&name).or_else(|_| open("libhiprtc.so")).map_err(|_| {
            format!("{name} cannot be loaded; put ROCm's lib directory on the library path")
        })?;
        macro_rules! resolve {
            ($($field:ident: $name:ident,)*) => {
                Calls { $($field: Function {
                    name: stringify!($name),
                    // SAFETY: each field is declared with the signature that hiprtc.h gives this symbol.
                    call: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| format!("{name} lacks {}", stringify!($name)))?,
                },)* }
            };
        }
        let calls = resolve! {
            version: hiprtcVersion,
            create: hiprtcCreateProgram,
            compile: hiprtcCompileProgram,
            log_size: hiprtcGetProgramLogSize,
            log: hiprtcGetProgramLog,
            code_size: hiprtcGetCodeSize,
            code: hiprtcGetCode,
            destroy: hiprtcDestroyProgram,
        };
        Ok(Self { calls, _library: library })
    }

    /// hipRTC numbers its results in its own way, so they cannot pass as HIP's.
    fn check(&self, call: &'static str, status: Status) -> Result<()> {
        let message = || format!("hipRTC's result was {status}");
        match status {
            0 => Ok(()),
            _ => Err(Error::Driver { call, code: hip_code::UNKNOWN, message: message() }),
        }
    }

    pub(super) fn version(&self) -> String {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both outputs are valid.
        let _ = unsafe { call!(self, self.calls.version, &mut major, &mut minor) };
        format!("{major}.{minor}")
    }

    pub(super) fn compile(
        &self,
        source: &[u8],
        options: &[String],
        architecture: &str,
    ) -> Result<Vec<u8>> {
        let not_text = |_| Error::invalid("HIP code", "it is neither a code object nor text");
        let (calls, source) = (&self.calls, CString::new(source).map_err(not_text)?);
        let ours = [format!("--offload-arch={architecture}"), "-O3".to_owned()];
        let options: Result<Vec<_>, _> =
            ours.iter().chain(options).map(|option| CString::new(&**option)).collect();
        let options = options.map_err(|_| Error::invalid("hipRTC option", "it has a zero byte"))?;
        let list: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

        // SAFETY: the source and its name are C strings, and there are no headers.
        let program = returned(|out| unsafe {
            call!(
                self,
                calls.create,
                out,
                source.as_ptr(),
                c"module.hip".as_ptr(),
                0,
                null(),
                null()
            )
        })?;
        let (program, count) = (Program(self, program), list.len() as c_int);
        // SAFETY: the program is live, and the list has `count` C strings.
        if let Err(error) = unsafe { call!(self, calls.compile, program.1, count, list.as_ptr()) } {
            let log = program.read(calls.log_size, calls.log).map_err(|_| error)?;
            let log = String::from_utf8_lossy(&log);
            let log = log.trim_end_matches(['\0', '\n']);
            let reason = format!("it does not compile for {architecture}:\n{log}");
            return Err(Error::invalid("HIP code", reason));
        }
        program.read(calls.code_size, calls.code)
    }
}

impl Program<'_> {
    /// Fetches the log or the code, given that one's pair of calls.
    fn read(
        &self,
        size: Function<unsafe extern "C" fn(Handle, *mut u64) -> Status>,
        bytes: Function<unsafe extern "C" fn(Handle, *mut u8) -> Status>,
    ) -> Result<Vec<u8>> {
        // SAFETY: the program is live, and the output valid.
        let len = returned(|out| unsafe { call!(self.0, size, self.1, out) })? as usize;
        // One more, in case the log's size leaves out its terminator.
        let mut out = vec![0; len + 1];
        // SAFETY: there is room for what hipRTC said that it would write.
        unsafe { call!(self.0, bytes, self.1, out.as_mut_ptr()) }?;
        out.truncate(len);
        Ok(out)
    }
}
