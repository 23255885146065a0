//! Requests and replies, whole and in packets. The first byte of an input sets the packets' size.

use holdover_resp::{Batch, Frame, FrameScanner, Protocol, ProtocolError, Reply, RequestParser};
use holdover_testkit::generate::Args;

/// How much of the input has arrived after each packet.
fn arrivals(input: &[u8], packet: usize) -> impl Iterator<Item = usize> {
    (packet..input.len()).step_by(packet).chain([input.len()])
}

fn parse_requests(
    input: &[u8],
    packet: usize,
    authenticated: bool,
) -> (Vec<Args>, Option<ProtocolError>) {
    let (mut parser, mut requests, mut start) = (RequestParser::new(), Vec::new(), 0);
    let mut batch = Batch::new();
    for end in arrivals(input, packet) {
        holdover_resp::peek_first_argument(&input[start..end]);
        loop {
            match parser.parse(&input[start..end], authenticated, &mut batch) {
                Ok(0) => break,
                Ok(covered) => start += covered,
                Err(error) => return (requests, Some(error)),
            }
            for request in batch.iter() {
                requests.push(request.args.iter().map(|arg| arg.to_vec()).collect());
            }
        }
    }
    (requests, None)
}

/// Where packets end changes neither the requests nor the error.
pub fn requests(input: &[u8]) {
    let [choice, input @ ..] = input else { return };
    let (packet, authenticated) = (usize::from(choice >> 1) + 1, choice & 1 == 1);
    assert_eq!(
        parse_requests(input, packet, authenticated),
        parse_requests(input, usize::MAX, authenticated)
    );
}

pub fn request_seeds() -> Vec<Vec<u8>> {
    vec![
        b"\x01*2\r\n$4\r\nECHO\r\n$12\r\nhello, world\r\n*0\r\n*-1\r\n*1\r\n$4\r\nPING\r\n".into(),
        b"\x06SET \"a\\x41\\n\" 'b\\'c'\r\n\nGET a\n".into(),
    ]
}

/// The scanner and the parser agree on where a reply ends, and what is parsed can be sent on.
pub fn replies(input: &[u8]) {
    let [choice, input @ ..] = input else { return };
    let mut scanner = FrameScanner::new();
    let scanned = arrivals(input, usize::from(*choice) + 1)
        .find_map(|end| scanner.scan(&input[..end]).transpose());
    match Frame::parse(input) {
        Ok((frame, len)) => {
            assert_eq!(scanned, Some(Ok(len)));
            for protocol in [Protocol::Resp2, Protocol::Resp3] {
                let mut reply = Reply::new(protocol);
                frame.write(&mut reply);
                assert_one_frame(reply.as_bytes());
            }
        }
        Err(ProtocolError::Incomplete) => assert_eq!(scanned, None),
        // The scanner has no limit on nesting, and reads no integers.
        Err(ProtocolError::TooDeep | ProtocolError::InvalidInteger) => {}
        Err(error) => assert_eq!(scanned, Some(Err(error))),
    }
}

pub fn reply_seeds() -> Vec<Vec<u8>> {
    vec![
        b"\x00*6\r\n+OK\r\n-ERR no\r\n:-12\r\n$2\r\nhi\r\n$-1\r\n*-1\r\n".into(),
        b"\x03>3\r\n%1\r\n,1.5\r\n#t\r\n~2\r\n_\r\n(123\r\n|1\r\n+a\r\n!1\r\nb\r\n=6\r\ntxt:hi\r\n"
            .into(),
    ]
}

/// Anything else would put a client out of step with its requests.
pub fn assert_one_frame(reply: &[u8]) {
    let scanned = FrameScanner::new().scan(reply);
    assert_eq!(scanned, Ok(Some(reply.len())), "{}", reply.escape_ascii());
}
