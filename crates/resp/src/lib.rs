//! The Redis wire format: RESP2, RESP3 and inline requests. No sockets, only bytes.
//!
//! A server reads with [`RequestParser`] and answers with [`Reply`]. A client writes with
//! [`encode_command`] and reads with [`FrameScanner`] and [`Frame`].
//!
//! ```
//! use holdover_resp::{Batch, Protocol, Reply, RequestParser};
//!
//! let input = b"*2\r\n$4\r\nECHO\r\n$2\r\nhi\r\n*1\r\n$4\r\nPI";
//! let mut batch = Batch::new();
//! let covered = RequestParser::new().parse(input, true, &mut batch)?;
//!
//! let mut reply = Reply::new(Protocol::Resp2);
//! for request in batch.iter() {
//!     reply.bulk(request.args[1]);
//! }
//! assert_eq!(reply.as_bytes(), b"$2\r\nhi\r\n");
//! assert_eq!(&input[covered..], b"*1\r\n$4\r\nPI");
//! # Ok::<(), holdover_resp::ProtocolError>(())
//! ```

mod batch;
mod error;
mod frame;
mod grisu;
mod number;
mod reply;
mod request;
mod words;

pub use batch::{Batch, Request};
pub use error::ProtocolError;
pub use frame::{Frame, FrameScanner};
pub use number::{DoubleText, format_double, parse_integer};
pub use reply::{Loan, Mark, Protocol, Reply, encode_command};
pub use request::{MAX_BULK_BYTES, MAX_REQUEST_BYTES, RequestParser, peek_first_argument};
pub use words::split_words;
