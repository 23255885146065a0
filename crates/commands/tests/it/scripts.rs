//! Scripts: Redis's answers, the sandbox and the limits.

use std::time::Duration;

use holdover_commands::Host;
use holdover_commands::script::Limits;
use holdover_commands::testing::Harness;
use holdover_resp::Protocol;
use holdover_testkit::differential::reference;
use holdover_testkit::{Value, eventually};

const AS_IN_REDIS: &[&str] = &[
    "return x",
    "return {(('ab,'):rep(2000) .. 'c=d'):find('(%w+)=(%w-)$', -5000)}",
    "return {pcall(string.find, ('a'):rep(5000), 'a*a*a*[')}",
    "return {string.rep('', 3), pcall(string.rep, '')}",
    "return {string.find(12345, 34), pcall(string.gsub, 'a', {})}",
    "x = 1",
    "_G.x = 1",
    "redis = nil",
    "redis.call = nil",
    "string.rep = nil",
    "cjson.null = 1",
    "getmetatable('').__index.x = 1",
    "return {type(_G), type(os.clock()), type(os.execute), type(coroutine.wrap), _VERSION}",
    "return io",
    "return debug",
    "return require",
    "return dofile",
    "return print",
    "return getfenv",
    "return newproxy",
    "return loadstring('return 1 + 1')()",
    "return loadstring('y = 1')()",
    "return (loadstring(string.dump(function() end)))",
    "\x1bLua",
    "return (",
    "error('plain')",
    "error({err = 'MINE custom'})",
    "error({})",
    "error()",
    "local function f()\nerror('deep')\nend\nf()",
    "local t = nil\nreturn t.x",
    "local function f() return 1 + f() end return (pcall(f))",
    "return {pcall(error, {err = 'text'})}",
    "return {pcall(function() return 1, 2 end)}",
    "return {pcall(string.byte, string.rep('a', 50), 1, 50)}",
    "return {xpcall(function() return string.rep('a', 50):byte(1, 50) end, error)}",
    "return {pcall(nil)}",
    "return {pcall(xpcall, error)}",
    "return {xpcall(function() redis.call('nothing') end, function(e) return e.err end)}",
    "return coroutine.wrap(function() coroutine.yield(redis.call('incr', 'n')) end)()",
    "return redis.call()",
    "return redis.call({})",
    "return redis.call('get')",
    "return redis.call('script', 'flush')",
    "redis.call('set', 'n', 2^53) return redis.call('get', 'n')",
    "redis.call('set', 'n', 1e100) return redis.call('get', 'n')",
    "redis.call('set', 'n', 1/3) return redis.call('get', 'n')",
    "redis.call('set', 'n', -0) return redis.call('get', 'n')",
    "redis.call('set', 'n', 2^62 + 2^61) return redis.call('get', 'n')",
    "return {redis.call('blpop', 'none', 0), redis.call('blmove', 'none', 'to', 'left', 'left', 0)}",
    "redis.setresp(3) redis.call('hset', 'h', 'f', 1) return redis.call('hgetall', 'h').map.f",
    "redis.setresp(3) redis.call('sadd', 's', 'm') return redis.call('smembers', 's')",
    "redis.setresp(3) return redis.call('zincrby', 'z', 1.5, 'm')",
    "local t = {} for i = 1, 7000 do t[i] = i end return redis.call('rpush', 'l', unpack(t))",
    "return unpack({}, 0, 2^31 - 1)",
    "return redis.setresp(4)",
    "return redis.error_reply('word')",
    "return redis.error_reply('-MINE two words\\r\\n')",
    "return redis.error_reply(1)",
    "return redis.status_reply('a\\nb')",
    "return redis.sha1hex('')",
    "return redis.sha1hex()",
    "return redis.log(redis.LOG_DEBUG, 'a', 1)",
    "return redis.log(9, 'a')",
    "return {redis.replicate_commands(), redis.set_repl(redis.REPL_ALL), redis.REDIS_VERSION_NUM > 0}",
    "return {{big_number = '12'}, {verbatim_string = {format = 'txt', string = 'a'}}, {double = 1/0}}",
    "return setmetatable({}, {__index = function() error('touched') end})",
    "math.randomseed(7) return {math.random(1000), math.random(5, 9), tostring(math.random())}",
    "return math.random(0)",
    "local t = {} t[1] = t return cjson.encode(t)",
    "local t = {} t[1] = t return cmsgpack.pack(t)",
    "return cjson.decode(('['):rep(2000))",
    "cjson.encode_number_precision(3) local s = cjson.encode(1234.5) cjson.encode_number_precision(14) return s",
    "cjson.encode_sparse_array(true) local s = cjson.encode({[99] = 1}) cjson.encode_sparse_array(false) return s",
    "cjson.decode_array_with_array_mt(true) local t = cjson.decode('[]') cjson.decode_array_with_array_mt(false) return cjson.encode(t)",
    "return cmsgpack.unpack('\\221\\255\\255\\255\\255')",
    "return cmsgpack.unpack_one('a', 5)",
    "#!lua flags=what\nreturn 1",
    "#!python\nreturn 1",
    "#!lua name=x\nreturn 1",
    "#!lua",
    "#!lua flags=allow-oom,no-cluster\r\nerror('second line')",
];

fn eval(harness: &mut Harness, script: &str) -> Value {
    Value::parse(&harness.run(&["EVAL", script, "0"]))
}

#[track_caller]
fn assert_fails(harness: &mut Harness, script: &str, words: &str) {
    let reply = eval(harness, script);
    assert!(
        reply.as_error().is_some_and(|text| text.contains(words)),
        "{script} gave {reply:?}"
    );
    assert_eq!(eval(harness, "return 1"), 1);
}

fn limited(limits: Limits) -> Harness {
    let harness = Harness::new();
    harness.host.scripts().set_limits(limits);
    harness
}

#[test]
fn corner_cases_are_answered_as_in_redis() {
    let (redis, mut ours) = (reference(), Harness::new());
    let mut differences = String::new();
    for (protocol, mut client) in [
        (Protocol::Resp2, redis.client()),
        (Protocol::Resp3, redis.client().resp3()),
    ] {
        ours.protocol = protocol;
        for script in AS_IN_REDIS {
            let (wanted, got) = (client.call(&["EVAL", script, "0"]), eval(&mut ours, script));
            if wanted != got {
                differences += &format!("{script}\n  Redis: {wanted:?}\n  ours:  {got:?}\n");
            }
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn nothing_that_one_script_changes_reaches_the_next() {
    let mut harness = Harness::new();
    for script in [
        "rawset(_G, 'x', 1)",
        "setmetatable(_G, nil)",
        "table.insert(redis, 1)",
        "getmetatable('').__index = {}",
    ] {
        assert_fails(&mut harness, script, "Attempt to modify a readonly table");
    }
    assert_fails(
        &mut harness,
        "collectgarbage('stop')",
        "shared by all scripts",
    );
    eval(
        &mut harness,
        "cjson.encode_number_precision(1) redis.setresp(3) KEYS[1] = 'x'",
    );
    assert_eq!(
        eval(
            &mut harness,
            "return cjson.encode({1.25, #KEYS, redis.call('get', 'k')})"
        ),
        "[1.25,0,false]"
    );
}

#[test]
fn effects_are_recorded_and_not_the_script() {
    let mut harness = Harness::new();
    assert_fails(
        &mut harness,
        "redis.call('set', 'a', 1) error('after a write')",
        "after a write",
    );
    eval(
        &mut harness,
        "redis.call('expire', 'a', 1) redis.call('get', 'a') redis.call('incr', 'b') error()",
    );
    assert_eq!(
        harness.effect_lines(),
        [
            format!("PEXPIREAT a {}", Harness::START + 1000),
            "incr b".into()
        ]
    );
}

#[test]
fn memory_is_limited() {
    let mut harness = limited(Limits {
        memory: 1 << 20,
        ..Limits::default()
    });
    let doubled = "local t = {} for i = 1, 100 do t = {t, t} end";
    assert_fails(
        &mut harness,
        "local s = 'x' while true do s = s .. s end",
        "script-memory",
    );
    assert_fails(
        &mut harness,
        "local t = {} while true do t[#t + 1] = cjson.encode(#t) end",
        "memory",
    );
    assert_fails(
        &mut harness,
        &format!("{doubled} return t"),
        "script-memory",
    );
    assert_fails(
        &mut harness,
        &format!("{doubled} return cjson.encode(t)"),
        "not enough memory",
    );
    assert_fails(
        &mut harness,
        "return cjson.decode('[' .. ('[],'):rep(30000) .. '0]')",
        "not enough memory",
    );
}

#[test]
fn nesting_is_limited_before_the_threads_stack_is() {
    let mut harness = Harness::new();
    assert_fails(
        &mut harness,
        "local t = {} t[1] = t return t",
        "reached lua stack limit",
    );
    assert_fails(
        &mut harness,
        "return cmsgpack.unpack(('\\145'):rep(100000))",
        "Too many nested",
    );
    assert_fails(
        &mut harness,
        "return cmsgpack.unpack(('\\1'):rep(100000))",
        "stack overflow",
    );
    assert_fails(
        &mut harness,
        "return ('a'):rep(300000):find(('a?'):rep(300000))",
        "pattern too complex",
    );
    assert_fails(
        &mut harness,
        "local function f() ('a'):gsub('a', f) end f()",
        "C stack overflow",
    );
}

const ENDLESS: &[&str] = &[
    "while true do end",
    "while true do pcall(function() while true do end end) end",
    "local function f() while true do end end while true do xpcall(f, f) end",
    "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
    "return ('a'):rep(1000):find('a*a*a*a*a*a*b')",
    "return ('a'):rep(60):match(('a?'):rep(60) .. 'b')",
    "for _ in ('('):rep(1e6):gmatch('%b()') do end",
    "return ('a'):rep(1000):gsub('(.-)(.-)(.-)(.-)%4b', '')",
    "return ('a'):rep(2e6):find(('a'):rep(1e6) .. 'b', 1, true)",
    "while true do string.rep('', 2^31 - 1) end",
];

#[test]
fn time_is_limited() {
    let mut harness = limited(Limits {
        stop_after: Duration::from_millis(10),
        ..Limits::default()
    });
    for script in ENDLESS {
        assert_fails(&mut harness, script, "script-time-limit");
    }
}

#[test]
fn a_few_slow_instructions_cannot_outlast_the_time_limit() {
    let mut harness = limited(Limits {
        stop_after: Duration::ZERO,
        ..Limits::default()
    });
    for script in [
        "for _ = 1, 20 do redis.call('get', 'k') end",
        "local text = ('x'):rep(2e6):upper() return 1",
    ] {
        assert_fails(&mut harness, script, "script-time-limit");
    }
}

#[test]
fn a_script_can_be_killed_until_it_writes() {
    let mut harness = limited(Limits {
        busy_after: Duration::ZERO,
        ..Limits::default()
    });
    let scripts = harness.host.scripts().clone();
    for script in ENDLESS {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually("the script is busy", || scripts.is_busy());
                scripts.kill().unwrap();
            });
            assert_fails(&mut harness, script, "killed by user");
        });
        assert!(!scripts.is_busy());
    }
}

#[test]
fn loaded_scripts_outlast_a_flood_of_others() {
    let mut harness = Harness::new();
    let sha = Value::parse(&harness.run(&["SCRIPT", "LOAD", "return 'kept'"]));
    for number in 0..3000 {
        assert_eq!(eval(&mut harness, &format!("return {number}")), number);
    }
    assert_eq!(harness.host.scripts().list().len(), 501);
    assert_eq!(
        Value::parse(&harness.run(&["EVALSHA", sha.text(), "0"])),
        "kept"
    );
}
