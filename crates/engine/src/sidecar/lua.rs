//! holdover's own scripts are put together from Lua files, since Redis has no `require`.

/// An `OwnScript` from its first line, the modules that it uses by name, and its main file.
macro_rules! own_script {
    ($first_line:literal $(, $name:ident = $module:literal)*; $main:literal) => {{
        const BODY: &str = concat!(
            $first_line,
            "\n",
            $("local ", stringify!($name), " = (function()\n", include_str!($module), "end)()\n",)*
            include_str!($main),
        );
        $crate::sidecar::link::OwnScript::new(BODY.as_bytes(), || {
            holdover_commands::script::Sha::of(BODY.as_bytes())
        })
    }};
}

pub(super) use own_script;
