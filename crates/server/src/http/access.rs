//! Who may read over HTTP.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use holdover_engine::is_secret;
use holdover_engine::settings::Login;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::uri::Authority;

/// Whether the request gives this login, by HTTP's Basic scheme. The user may be left empty.
pub fn is_logged_in(headers: &HeaderMap, login: &Login) -> bool {
    let check = || {
        let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let pair = BASE64_STANDARD
            .decode(encoded.trim())
            .ok()
            .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        let mut parts = pair.splitn(2, |byte| *byte == b':');
        let (user, password) = (parts.next()?, parts.next()?);
        let is_user =
            user.is_empty() || user == login.user.as_deref().unwrap_or("default").as_bytes();
        Some(is_user & is_secret(password, login.password.as_bytes()))
    };
    check() == Some(true)
}

/// Whether the request names this machine as only a local user would. A web site can point its own
/// name at the loopback address, and then read the page through a visitor's browser.
pub fn names_no_other_site(headers: &HeaderMap) -> bool {
    headers.get(HOST).is_none_or(|host| {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
        })
    })
}
