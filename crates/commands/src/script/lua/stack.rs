//! A safe view of Lua's stack.
//!
//! Lua raises errors with `longjmp`, which must not cross Rust frames. So every operation here is
//! raw (it runs no metamethod and no Lua code), arguments that Lua would reject are checked first,
//! and the memory limit is lifted for as long as a `Stack` is in use.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use mlua_sys as ffi;

use super::memory::Memory;

/// A position on the stack, from 1.
pub type Index = c_int;

/// The type of a Lua value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// An argument that was not given.
    Absent,
    Nil,
    Boolean,
    /// `cjson.null`, the only light userdata that a script can reach.
    Null,
    Number,
    Text,
    Table,
    Function,
    Thread,
}

impl Type {
    /// Lua's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Absent => "no value",
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::Null => "userdata",
            Self::Number => "number",
            Self::Text => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
        }
    }
}

/// An error to raise in Lua, once the Rust frames have returned.
#[derive(Debug)]
pub enum Raise {
    /// Prefixed with the caller's line.
    Message(String),
    /// What is wrong with this argument.
    Argument(Index, String),
    /// The value on top of the stack.
    Top,
}

impl From<&str> for Raise {
    fn from(message: &str) -> Self {
        Self::Message(message.to_owned())
    }
}

/// A frame of the call stack.
pub struct Frame {
    pub is_native: bool,
    /// Such as `@user_script`.
    pub source: String,
    /// The source as error messages show it.
    pub short_source: String,
    pub line: i32,
    pub name: String,
}

/// Slots above its arguments that a native function has without asking.
const FREE_SLOTS: c_int = 16;
/// Slots that one level of a recursive conversion may use.
const SLOTS_PER_LEVEL: c_int = 8;

/// The stack of one call, whose arguments live for `'a`.
pub struct Stack<'a> {
    state: *mut ffi::lua_State,
    memory: &'a Memory,
    arguments: Index,
    /// Nothing at or below this may be popped.
    floor: Index,
    top: Cell<Index>,
}

impl<'a> Stack<'a> {
    /// # Safety
    /// `state` must be a running Lua thread that allocates from `memory`, with the limit lifted.
    /// The values on its stack must stay there for `'a`.
    pub unsafe fn new(state: *mut ffi::lua_State, memory: &'a Memory) -> Self {
        // SAFETY: the caller vouches for the state.
        let top = unsafe { ffi::lua_gettop(state) };
        Self {
            state,
            memory,
            arguments: top,
            floor: top,
            top: Cell::new(top),
        }
    }

    pub fn arguments(&self) -> Index {
        self.arguments
    }

    pub fn top(&self) -> Index {
        self.top.get()
    }

    /// How many more bytes the script may use.
    pub fn bytes_left(&self) -> usize {
        self.memory.left()
    }

    /// Checks that there is memory and stack for one more table or result.
    pub fn make_room(&self) -> Result<(), Raise> {
        // SAFETY: growing the stack cannot fail for want of memory, since the limit is lifted.
        let has_slots = unsafe { ffi::lua_checkstack(self.state, SLOTS_PER_LEVEL) } != 0;
        match (has_slots, self.bytes_left()) {
            (false, _) => Err("stack overflow".into()),
            (_, 0) => Err("not enough memory".into()),
            _ => Ok(()),
        }
    }

    /// Accounts for one value that the caller is about to push, and gives its position.
    #[inline]
    fn grow(&self) -> Index {
        let top = self.top.get() + 1;
        // SAFETY: as in `make_room`.
        let fits = top <= self.arguments + FREE_SLOTS
            || unsafe { ffi::lua_checkstack(self.state, 1) } != 0;
        assert!(fits, "make_room was not called");
        self.top.set(top);
        top
    }

    /// Accounts for `count` values that the caller is about to pop.
    #[inline]
    fn shrink(&mut self, count: c_int) {
        assert!(count >= 0 && self.top.get() - count >= self.floor);
        self.top.set(self.top.get() - count);
    }

    /// Pops everything above `top`.
    #[inline]
    pub fn truncate(&mut self, top: Index) {
        self.shrink(self.top.get() - top);
        // SAFETY: `top` is within the stack.
        unsafe { ffi::lua_settop(self.state, top) }
    }

    #[inline]
    pub fn type_of(&self, at: Index) -> Type {
        if !(1..=self.top.get()).contains(&at) {
            return Type::Absent;
        }
        // SAFETY: `at` is within the stack.
        match unsafe { ffi::lua_type(self.state, at) } {
            ffi::LUA_TNIL => Type::Nil,
            ffi::LUA_TBOOLEAN => Type::Boolean,
            ffi::LUA_TNUMBER => Type::Number,
            ffi::LUA_TSTRING => Type::Text,
            ffi::LUA_TTABLE => Type::Table,
            ffi::LUA_TFUNCTION => Type::Function,
            ffi::LUA_TTHREAD => Type::Thread,
            _ => Type::Null,
        }
    }

    /// Whether the value counts as true.
    pub fn is_true(&self, at: Index) -> bool {
        // SAFETY: `at` is within the stack.
        self.type_of(at) != Type::Absent && unsafe { ffi::lua_toboolean(self.state, at) } != 0
    }

    /// A number, and not a string that spells one.
    #[inline]
    pub fn number(&self, at: Index) -> Option<f64> {
        // SAFETY: `at` is within the stack.
        (self.type_of(at) == Type::Number).then(|| unsafe { ffi::lua_tonumber(self.state, at) })
    }

    /// A string, and not a number.
    #[inline]
    pub fn text(&self, at: Index) -> Option<&[u8]> {
        // SAFETY: it cannot be popped while `self` is borrowed.
        (self.type_of(at) == Type::Text).then(|| unsafe { self.bytes(at) })
    }

    /// # Safety
    /// `at` must hold a string or a number, and keep it for `'b`.
    #[inline]
    unsafe fn bytes<'b>(&self, at: Index) -> &'b [u8] {
        let mut len = 0;
        // SAFETY: Lua's strings do not move, and this one is anchored on the stack.
        unsafe {
            std::slice::from_raw_parts(ffi::lua_tolstring(self.state, at, &mut len).cast(), len)
        }
    }

    /// An argument that is a string, or a number, which becomes a string.
    #[inline]
    pub fn text_argument(&self, at: Index) -> Result<&'a [u8], Raise> {
        match self.type_of(at) {
            // SAFETY: arguments stay on the stack for `'a`.
            Type::Text | Type::Number if at <= self.arguments => Ok(unsafe { self.bytes(at) }),
            _ => Err(self.expected(at, "string")),
        }
    }

    /// Replaces an argument that is a number with `text`, and gives that back.
    pub fn replace_number(&self, at: Index, text: &[u8]) -> &'a [u8] {
        assert!(at <= self.arguments && self.type_of(at) == Type::Number);
        let pushed = self.push_text(text);
        self.top.set(pushed - 1);
        // SAFETY: no borrow can refer to a number, and the string then stays as an argument does.
        unsafe {
            ffi::lua_replace(self.state, at);
            self.bytes(at)
        }
    }

    /// An argument that is a number, or a string that spells one.
    pub fn number_argument(&self, at: Index) -> Result<f64, Raise> {
        // SAFETY: `at` is within the stack, and reading it as a number changes nothing.
        let read = || unsafe {
            (ffi::lua_isnumber(self.state, at) != 0).then(|| ffi::lua_tonumber(self.state, at))
        };
        (1..=self.arguments)
            .contains(&at)
            .then(read)
            .flatten()
            .ok_or_else(|| self.expected(at, "number"))
    }

    /// A number, or `None` if the argument is nil or left out.
    pub fn optional_number(&self, at: Index) -> Result<Option<f64>, Raise> {
        let is_given = at <= self.arguments && self.type_of(at) != Type::Nil;
        is_given.then(|| self.number_argument(at)).transpose()
    }

    fn expected(&self, at: Index, wanted: &str) -> Raise {
        let given = if at > self.arguments {
            Type::Absent
        } else {
            self.type_of(at)
        };
        Raise::Argument(at, format!("{wanted} expected, got {}", given.name()))
    }

    /// Pushes one value, and gives its position.
    ///
    /// # Safety
    /// `push` must push exactly one value, and raise no error.
    #[inline]
    pub unsafe fn push_with(&self, push: impl FnOnce(*mut ffi::lua_State)) -> Index {
        let at = self.grow();
        push(self.state);
        at
    }

    pub fn push_nil(&self) -> Index {
        // SAFETY: one value.
        unsafe { self.push_with(|state| ffi::lua_pushnil(state)) }
    }

    /// Pushes `cjson.null`.
    pub fn push_null(&self) -> Index {
        // SAFETY: one value.
        unsafe { self.push_with(|state| ffi::lua_pushlightuserdata(state, std::ptr::null_mut())) }
    }

    pub fn push_boolean(&self, value: bool) -> Index {
        // SAFETY: one value.
        unsafe { self.push_with(|state| ffi::lua_pushboolean(state, value.into())) }
    }

    #[inline]
    pub fn push_number(&self, value: f64) -> Index {
        // SAFETY: one value.
        unsafe { self.push_with(|state| ffi::lua_pushnumber(state, value)) }
    }

    #[inline]
    pub fn push_text(&self, text: impl AsRef<[u8]>) -> Index {
        let text = text.as_ref();
        // SAFETY: one value, which Lua copies. The collector may run, but scripts can make no finalizer.
        unsafe {
            self.push_with(|state| ffi::lua_pushlstring_(state, text.as_ptr().cast(), text.len()))
        }
    }

    /// Pushes a table with room for `len` items.
    #[inline]
    pub fn push_table(&self, len: usize) -> Index {
        // SAFETY: one value.
        unsafe { self.push_with(|state| ffi::lua_createtable(state, len.min(1 << 24) as c_int, 0)) }
    }

    pub fn push_copy(&self, at: Index) -> Index {
        assert_ne!(self.type_of(at), Type::Absent);
        // SAFETY: one value, from within the stack.
        unsafe { self.push_with(|state| ffi::lua_pushvalue(state, at)) }
    }

    #[inline]
    fn assert_table(&self, at: Index) {
        assert_eq!(self.type_of(at), Type::Table);
    }

    /// Pushes `table[number]`.
    #[inline]
    pub fn push_item(&self, table: Index, number: usize) -> Index {
        self.assert_table(table);
        // SAFETY: one value, from a table.
        unsafe { self.push_with(|state| ffi::lua_rawgeti_(state, table, number as c_int)) }
    }

    /// Pushes `table[name]`.
    pub fn push_field(&self, table: Index, name: &str) -> Index {
        self.assert_table(table);
        let at = self.push_text(name);
        // SAFETY: it replaces the name with the table's value.
        unsafe { ffi::lua_rawget_(self.state, table) };
        at
    }

    /// Pushes the value's metatable, if it has one.
    pub fn push_metatable(&self, at: Index) -> Option<Index> {
        assert_ne!(self.type_of(at), Type::Absent);
        let pushed = self.grow();
        // SAFETY: `at` is within the stack, which has room for one more.
        let has_one = unsafe { ffi::lua_getmetatable(self.state, at) } != 0;
        self.top.set(pushed - c_int::from(!has_one));
        has_one.then_some(pushed)
    }

    /// Pops a table, and makes it `table`'s metatable.
    pub fn set_metatable(&mut self, table: Index) {
        self.assert_table(table);
        self.assert_table(self.top());
        self.shrink(1);
        // SAFETY: both are tables.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }

    /// Pops a value into `table[number]`.
    #[inline]
    pub fn set_item(&mut self, table: Index, number: usize) {
        self.assert_table(table);
        self.shrink(1);
        // SAFETY: a table, and a value to pop.
        unsafe { ffi::lua_rawseti_(self.state, table, number as c_int) }
    }

    /// Pops a value and the key below it into `table`.
    pub fn set_pair(&mut self, table: Index) -> Result<(), Raise> {
        self.assert_table(table);
        let key = self.top() - 1;
        if self.type_of(key) == Type::Nil || self.number(key).is_some_and(f64::is_nan) {
            return Err("table index is nil or NaN".into());
        }
        self.shrink(2);
        // SAFETY: a table, and a valid key and a value to pop.
        unsafe { ffi::lua_rawset(self.state, table) };
        Ok(())
    }

    /// Pops a value into `table[name]`.
    pub fn set_field(&mut self, table: Index, name: &str) {
        let key = self.push_text(name) - 1;
        self.sink(key);
        self.set_pair(table).expect("a string is a valid key");
    }

    /// Moves the value on top down to `to`, and those from there on up by one.
    pub fn sink(&mut self, to: Index) {
        assert!((self.floor + 1..=self.top()).contains(&to));
        // SAFETY: `to` is within the stack.
        unsafe { ffi::lua_insert(self.state, to) }
    }

    /// Replaces the value on top with `{ [name] = value }`.
    pub fn wrap(&mut self, name: &str) -> Index {
        let table = self.push_table(0) - 1;
        self.sink(table);
        self.set_field(table, name);
        table
    }

    /// `#table`.
    pub fn len(&self, table: Index) -> usize {
        self.assert_table(table);
        // SAFETY: it is a table.
        unsafe { ffi::lua_objlen(self.state, table) }
    }

    /// Calls `visit` with the position of each key; the value is just above it. It must not add
    /// to `table`.
    pub fn for_each_pair<E>(
        &mut self,
        table: Index,
        mut visit: impl FnMut(&mut Self, Index) -> Result<(), E>,
    ) -> Result<(), E> {
        self.assert_table(table);
        let key = self.push_nil();
        let floor = std::mem::replace(&mut self.floor, key);
        let mut result = Ok(());
        while result.is_ok() {
            self.grow();
            // SAFETY: the key on top is nil or came from this table, and there is room for the value.
            if unsafe { ffi::lua_next(self.state, table) } == 0 {
                self.top.set(key - 1);
                break;
            }
            result = visit(self, key);
            self.truncate(key);
        }
        self.floor = floor;
        self.truncate(key - 1);
        result
    }

    /// The running function at level 0, its caller at 1, and so on.
    pub fn frame(&self, level: c_int) -> Option<Frame> {
        // SAFETY: all zeros is a valid record, and Lua fills it with null or terminated strings.
        unsafe {
            let mut info: ffi::lua_Debug = std::mem::zeroed();
            if ffi::lua_getstack(self.state, level, &mut info) == 0 {
                return None;
            }
            ffi::lua_getinfo(self.state, c"nSl".as_ptr(), &mut info);
            let text = |text: *const std::ffi::c_char| {
                if text.is_null() {
                    "?".to_owned()
                } else {
                    CStr::from_ptr(text).to_string_lossy().into_owned()
                }
            };
            Some(Frame {
                is_native: text(info.what) == "C",
                source: text(info.source),
                short_source: text(info.short_src.as_ptr()),
                line: info.currentline,
                name: text(info.name),
            })
        }
    }
}
