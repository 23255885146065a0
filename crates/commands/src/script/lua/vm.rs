//! A Lua state, and the crossings between Lua and Rust.
//!
//! The `extern` functions here are the only Rust frames that a Lua error jumps over, and they own
//! nothing that needs dropping at that point.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{NonNull, null_mut};

use mlua_sys as ffi;

use super::memory::Memory;
use super::run::Run;
use super::stack::{Index, Raise, Stack, Type};

/// How many instructions run between two looks at the clock and the kill flag.
const INSTRUCTIONS_PER_CHECK: c_int = 1000;
/// An instruction that allocates this much is slow, so a look follows at once.
const SLOW_ALLOCATION_BYTES: usize = 1 << 20;

/// What a native function gives back.
pub enum Returns {
    /// This many values from the top of the stack.
    Values(c_int),
    /// Whatever the standard function that it stands in front of gives.
    Original,
}

/// A function that scripts can call.
pub type Native = fn(&mut Stack, &mut Run) -> Result<Returns, Raise>;

/// What the callbacks can reach through the allocator's user data.
struct Shared {
    memory: Memory,
    /// The current [`Run`], during `Vm::call`.
    run: Cell<*mut c_void>,
    /// The main thread, from the first call on.
    main: Cell<*mut ffi::lua_State>,
}

/// How a call ended. Either way it leaves one value, the result or the error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Returned,
    Raised,
    OutOfMemory,
}

pub struct Vm {
    state: *mut ffi::lua_State,
    shared: NonNull<Shared>,
}

// SAFETY: the state belongs to this value alone, and is tied to no thread.
unsafe impl Send for Vm {}

impl Vm {
    /// A state with the standard libraries that compute, and the table of globals at position 1.
    pub fn new() -> Self {
        let shared = Shared {
            memory: Memory::new(),
            run: Cell::new(null_mut()),
            main: Cell::new(null_mut()),
        };
        let shared = NonNull::from(Box::leak(Box::new(shared)));
        // SAFETY: `shared` outlives the state, and with no limit enforced nothing here can fail.
        let state = unsafe {
            let state = ffi::lua_newstate(allocate, shared.as_ptr().cast());
            for open in [
                ffi::luaopen_base,
                ffi::luaopen_table,
                ffi::luaopen_string,
                ffi::luaopen_math,
                ffi::luaopen_os,
            ] {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            ffi::lua_pushcfunction(state, pcall);
            ffi::lua_setglobal(state, c"pcall".as_ptr());
            ffi::lua_pushcfunction(state, xpcall);
            ffi::lua_setglobal(state, c"xpcall".as_ptr());
            ffi::lua_pushvalue(state, ffi::LUA_GLOBALSINDEX);
            state
        };
        Self { state, shared }
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it is freed only in `drop`.
        unsafe { self.shared.as_ref() }
    }

    pub fn used_bytes(&self) -> usize {
        self.shared().memory.used()
    }

    /// The main thread's stack. What is on it now stays until [`truncate`](Self::truncate).
    pub fn stack(&mut self) -> Stack<'_> {
        // SAFETY: no Lua code runs while `self` is borrowed, so the limit is lifted.
        unsafe { Stack::new(self.state, &self.shared().memory) }
    }

    pub fn truncate(&mut self, top: Index) {
        assert!((0..=self.stack().top()).contains(&top));
        // SAFETY: `top` is within the stack.
        unsafe { ffi::lua_settop(self.state, top) }
    }

    /// Pops a table, and makes it the globals of code that is loaded from now on.
    pub fn set_globals(&mut self) {
        let stack = self.stack();
        assert_eq!(stack.type_of(stack.top()), Type::Table);
        // SAFETY: there is a table on top.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) }
    }

    /// Compiles source text, and pushes the function or the error.
    pub fn load(&mut self, source: &[u8], bytes_allowed: usize) -> Ending {
        assert!(
            !source.starts_with(ffi::LUA_SIGNATURE.split_at(1).0),
            "bytecode is not checked"
        );
        // SAFETY: loading is protected, and pushes one value.
        self.limited(bytes_allowed, |state| unsafe {
            ffi::luaL_loadbuffer(
                state,
                source.as_ptr().cast(),
                source.len(),
                c"@user_script".as_ptr(),
            )
        })
    }

    /// Replaces the function on top with its result, or with what `handler` makes of its error.
    pub fn call(&mut self, run: &mut Run, handler: Index, bytes_allowed: usize) -> Ending {
        let stack = self.stack();
        assert!(stack.type_of(handler) == Type::Function && stack.top() > handler);
        self.shared().run.set(std::ptr::from_mut(run).cast());
        self.shared().main.set(self.state);
        // SAFETY: the call is protected, and `run` is borrowed for as long as callbacks can use it.
        self.limited(bytes_allowed, |state| unsafe {
            check_after(state, INSTRUCTIONS_PER_CHECK);
            ffi::lua_pcall(state, 0, 1, handler)
        })
    }

    fn limited(
        &mut self,
        bytes_allowed: usize,
        protected: impl FnOnce(*mut ffi::lua_State) -> c_int,
    ) -> Ending {
        let memory = &self.shared().memory;
        memory.set_ceiling(memory.used().saturating_add(bytes_allowed));
        memory.enforce(true);
        let status = protected(self.state);
        memory.enforce(false);
        memory.set_ceiling(usize::MAX);
        match status {
            ffi::LUA_OK => Ending::Returned,
            ffi::LUA_ERRMEM => Ending::OutOfMemory,
            _ => Ending::Raised,
        }
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: both were made in `new`, and the state goes first.
        unsafe {
            ffi::lua_close(self.state);
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

/// Sets `table[name]` to a native function, which may defer to the one that was there.
pub fn define(stack: &mut Stack, table: Index, name: &str, native: Native) {
    let original = stack.push_field(table, name);
    // SAFETY: the closure takes the two values pushed for it, and is the one value left.
    unsafe {
        stack.push_with(|state| {
            ffi::lua_pushlightuserdata(state, native as *mut c_void);
            ffi::lua_pushvalue(state, original);
            ffi::lua_pushcclosure(state, trampoline, 2);
        });
    }
    stack.set_field(table, name);
    stack.truncate(original - 1);
}

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    size: usize,
) -> *mut c_void {
    // SAFETY: Lua passes the user data from `Vm::new`, and a block of its own with its size.
    unsafe {
        let shared = &*shared.cast::<Shared>();
        if size >= SLOW_ALLOCATION_BYTES && !shared.main.get().is_null() {
            check_after(shared.main.get(), 1);
        }
        shared.memory.reallocate(block, old_size, size)
    }
}

/// # Safety
/// `state` must be running within `Vm::call`, and no other reference to the run may be in use.
unsafe fn surroundings<'a>(state: *mut ffi::lua_State) -> (&'a Shared, &'a mut Run<'a, 'a, 'a>) {
    let mut shared = null_mut();
    // SAFETY: the user data is a `Shared`, whose `run` is set during `Vm::call`.
    unsafe {
        ffi::lua_getallocf(state, &mut shared);
        let shared = &*shared.cast::<Shared>();
        (shared, &mut *shared.run.get().cast())
    }
}

unsafe extern "C-unwind" fn trampoline(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: only `define` makes closures of this, with these upvalues, and only a script calls
    // them. Natives run no Lua code, so one at most has the run. No standard function that they
    // defer to has upvalues of its own.
    unsafe {
        let native: Native =
            std::mem::transmute(ffi::lua_touserdata(state, ffi::lua_upvalueindex(1)));
        let (shared, run) = surroundings(state);
        shared.memory.enforce(false);
        let returns = call_native(native, &mut Stack::new(state, &shared.memory), run);
        if run.must_stop_after_call() {
            check_after(state, 1);
        }
        shared.memory.enforce(true);
        match returns {
            Some(Returns::Values(count)) => count.min(ffi::lua_gettop(state)),
            Some(Returns::Original) => ffi::lua_tocfunction(state, ffi::lua_upvalueindex(2))
                .map_or(0, |original| original(state)),
            None => ffi::lua_error(state),
        }
    }
}

/// Gives `None` with the error on top of the stack.
#[inline]
fn call_native(native: Native, stack: &mut Stack, run: &mut Run) -> Option<Returns> {
    let result = catch_unwind(AssertUnwindSafe(|| native(stack, run)))
        .unwrap_or_else(|_| Err("internal error".into()));
    result.map_err(|raise| push_error(stack, raise)).ok()
}

#[cold]
fn push_error(stack: &mut Stack, raise: Raise) {
    let message = match raise {
        Raise::Top => return,
        Raise::Message(message) => message,
        Raise::Argument(at, problem) => {
            let name = stack.frame(0).map(|frame| frame.name).unwrap_or_default();
            format!("bad argument #{at} to '{name}' ({problem})")
        }
    };
    stack.truncate(stack.arguments());
    match stack.frame(1).filter(|caller| caller.line > 0) {
        Some(caller) => stack.push_text(format!(
            "{}:{}: {message}",
            caller.short_source, caller.line
        )),
        None => stack.push_text(message),
    };
}

/// Calls the function at `at` with all above it, and leaves in their place whether it succeeded,
/// then its results or its error. Lua 5.1's own `pcall` and `xpcall` push that flag last, past the
/// end of a frame that many results have filled.
///
/// # Safety
/// The frame must have a value at `at` and two free slots. `handler` is zero, or below `at`.
unsafe fn call_protected(state: *mut ffi::lua_State, at: Index, handler: Index) -> bool {
    // SAFETY: as the caller promises; an error leaves just one value above the flag.
    unsafe {
        let arguments = ffi::lua_gettop(state) - at;
        ffi::lua_pushboolean(state, 1);
        ffi::lua_insert(state, at);
        let succeeded = ffi::lua_pcall(state, arguments, ffi::LUA_MULTRET, handler) == ffi::LUA_OK;
        if !succeeded {
            ffi::lua_pushboolean(state, 0);
            ffi::lua_replace(state, at);
        }
        succeeded
    }
}

/// Lua's `pcall`, but for an error table it gives the text, as Redis's does.
unsafe extern "C-unwind" fn pcall(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: a new frame has twenty free slots, and the argument is checked.
    unsafe {
        ffi::luaL_checkany(state, 1);
        if !call_protected(state, 1, 0) && ffi::lua_type(state, 2) == ffi::LUA_TTABLE {
            ffi::lua_getfield(state, 2, c"err".as_ptr());
            if ffi::lua_isstring(state, 3) != 0 {
                ffi::lua_replace(state, 2);
            }
            ffi::lua_settop(state, 2);
        }
        ffi::lua_gettop(state)
    }
}

unsafe extern "C-unwind" fn xpcall(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: a new frame has twenty free slots, and both arguments are there.
    unsafe {
        ffi::luaL_checkany(state, 2);
        ffi::lua_settop(state, 2);
        ffi::lua_insert(state, 1);
        call_protected(state, 2, 1);
        ffi::lua_gettop(state) - 1
    }
}

/// # Safety
/// `state` must be alive. It may be in the middle of anything, since this only sets its counters.
unsafe fn check_after(state: *mut ffi::lua_State, instructions: c_int) {
    // SAFETY: as the caller promises.
    unsafe { ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCOUNT, instructions) };
}

unsafe extern "C-unwind" fn hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: hooks fire only in Lua code, so within `Vm::call` and outside any native.
    unsafe {
        let (shared, run) = surroundings(state);
        if run.must_stop() {
            // A memory error skips the script's `xpcall` handler, which would run with no hook.
            // Raising it at every instruction defeats `pcall`.
            check_after(state, 1);
            shared.memory.set_ceiling(0);
            ffi::lua_createtable(state, 0, 0);
        } else {
            check_after(state, INSTRUCTIONS_PER_CHECK);
        }
    }
}
