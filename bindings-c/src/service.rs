//! `vcast_service`.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use vcast::{Client, Collect, Listen, Listener, Node, Order, Service, Ticket};

use crate::call::{self, vcast_token};
use crate::counters::{fill, vcast_counter};
use crate::error::{Cause, Result, vcast_result};
use crate::fork::Local;
use crate::node::{join, vcast_node};
use crate::panic::{free, guard};
use crate::pending::vcast_pending;
use crate::pointer::{self, offer, required};
use crate::values::{self, timeout, vcast_ticket};

/// A member of a group that answers requests, a client of one, or a listener to any group. Any threads may share it.
pub struct vcast_service(Local<Part>);

enum Part {
    Member(Service),
    Client(Client),
    Listener(Listener),
}

type Output<'a> = Option<&'a mut MaybeUninit<Box<vcast_service>>>;

fn part(handle: Option<&vcast_service>) -> Result<&Part> {
    required(handle, "service")?.0.get()
}

fn member(handle: Option<&vcast_service>) -> Result<&Service> {
    match part(handle)? {
        Part::Member(service) => Ok(service),
        _ => Err(Cause::State("only a member can do that; open the handle with vcast_node_serve").into()),
    }
}

/// # Safety
/// `name` is NULL or a C string.
unsafe fn open(
    node: Option<&vcast_node>,
    name: *const c_char,
    service: Output<'_>,
    make: impl FnOnce(&Node, &str) -> Result<Part>,
) -> vcast_result {
    guard(|| {
        let (node, service) = (vcast_node::get(node)?, required(service, "service")?);
        // SAFETY: the conditions are the same.
        service.write(Box::new(vcast_service(Local::new(make(node, unsafe { pointer::text(name, "name") }?)?))));
        Ok(())
    })
}

/// Like vcast_node_join(), for a group whose members all answer requests.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_serve(
    node: Option<&vcast_node>,
    name: *const c_char,
    founders: u32,
    flags: u32,
    service: Option<&mut MaybeUninit<Box<vcast_service>>>,
) -> vcast_result {
    let make = |node: &Node, name: &str| Ok(Part::Member(node.serve(name, join(founders, flags)?)?));
    // SAFETY: the caller passes NULL or a C string.
    unsafe { open(node, name, service, make) }
}

/// Starts to look for a member of a service, and returns at once. The handle can only call, and calls wait for one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_connect(
    node: Option<&vcast_node>,
    name: *const c_char,
    client: Option<&mut MaybeUninit<Box<vcast_service>>>,
) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    unsafe { open(node, name, client, |node, name| Ok(Part::Client(node.connect(name)?))) }
}

/// Starts to follow a group from outside: a view, with `with_state` the state as of then, and every later message
/// and view. After a VCAST_EVENT_EXCLUDED, which says that it has missed some, it starts again in the same way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_listen(
    node: Option<&vcast_node>,
    name: *const c_char,
    with_state: bool,
    listener: Option<&mut MaybeUninit<Box<vcast_service>>>,
) -> vcast_result {
    let what = if with_state { Listen::WithState } else { Listen::Messages };
    // SAFETY: the caller passes NULL or a C string.
    unsafe { open(node, name, listener, |node, name| Ok(Part::Listener(node.listen(name, what)?))) }
}

/// Like vcast_node_listen(), for the views and messages of a journaled group from the entry with this index on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_listen_from(
    node: Option<&vcast_node>,
    name: *const c_char,
    index: u64,
    listener: Option<&mut MaybeUninit<Box<vcast_service>>>,
) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    unsafe { open(node, name, listener, |node, name| Ok(Part::Listener(node.listen(name, Listen::From(index))?))) }
}

/// The arguments that vcast_service_call() and vcast_service_ask() share.
struct CallArguments<'a> {
    order: Order,
    request: &'a [u8],
    collect: Collect,
    timeout: Duration,
}

impl CallArguments<'_> {
    /// # Safety
    /// `data` is NULL or points to `len` bytes, which outlast the result.
    #[inline]
    unsafe fn decode(order: u32, data: *const c_void, len: usize, collect: u32, timeout_ns: i64) -> Result<Self> {
        Ok(Self {
            // SAFETY: the conditions are the same.
            request: unsafe { pointer::slice(data.cast(), len, "data") }?,
            order: values::order(order)?,
            collect: call::collect(collect)?,
            timeout: timeout(timeout_ns),
        })
    }
}

/// Multicasts a request in a `vcast_order`, or gives VCAST_ERROR_FULL. It never waits.
///
/// One VCAST_EVENT_ANSWER follows, with the number in `*call`, once the replies that the `vcast_collect` names have
/// come or the time-out has passed. `call` may be NULL. Use VCAST_ORDER_SAFE unless the request changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_service_call(
    service: Option<&vcast_service>,
    order: u32,
    data: *const c_void,
    len: usize,
    collect: u32,
    timeout_ns: i64,
    call: Option<&mut MaybeUninit<u64>>,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or `len` bytes.
        let CallArguments { order, request, collect, timeout } =
            unsafe { CallArguments::decode(order, data, len, collect, timeout_ns) }?;
        let id = match part(service)? {
            Part::Client(client) => client.call(order, request, collect, timeout),
            _ => member(service)?.call(order, request, collect, timeout),
        };
        offer(call, id?.0);
        Ok(())
    })
}

/// Like vcast_service_call(), but the answer is no event: vcast_pending_wait() gives it. A client that only asks need
/// not read its node's events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_service_ask(
    service: Option<&vcast_service>,
    order: u32,
    data: *const c_void,
    len: usize,
    collect: u32,
    timeout_ns: i64,
    pending: Option<&mut MaybeUninit<Box<vcast_pending>>>,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or `len` bytes.
        let CallArguments { order, request, collect, timeout } =
            unsafe { CallArguments::decode(order, data, len, collect, timeout_ns) }?;
        let pending = required(pending, "pending")?;
        let answer = match part(service)? {
            Part::Client(client) => client.ask(order, request, collect, timeout),
            _ => member(service)?.ask(order, request, collect, timeout),
        };
        pending.write(Box::new(vcast_pending::new(answer?)));
        Ok(())
    })
}

/// Replies to a request, or gives VCAST_ERROR_FULL. It never waits.
///
/// A second reply gives VCAST_ERROR_STATE, and one with another service's token VCAST_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_service_reply(
    service: Option<&vcast_service>,
    token: Option<&vcast_token>,
    data: *const c_void,
    len: usize,
) -> vcast_result {
    // SAFETY: the caller passes NULL or `len` bytes.
    let reply = || unsafe { pointer::slice(data.cast(), len, "data") };
    guard(|| Ok(member(service)?.reply((*required(token, "token")?).into(), reply()?)?))
}

/// Multicasts a plain message in a `vcast_order`, or gives VCAST_ERROR_FULL. It never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_service_send(
    service: Option<&vcast_service>,
    order: u32,
    data: *const c_void,
    len: usize,
) -> vcast_result {
    // SAFETY: the caller passes NULL or `len` bytes.
    unsafe { vcast_service_send_with_ticket(service, order, data, len, None) }
}

/// Like vcast_service_send(), and gives the message's ticket unless `ticket` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_service_send_with_ticket(
    service: Option<&vcast_service>,
    order: u32,
    data: *const c_void,
    len: usize,
    ticket: Option<&mut MaybeUninit<vcast_ticket>>,
) -> vcast_result {
    // SAFETY: the caller passes NULL or `len` bytes.
    let message = || unsafe { pointer::slice(data.cast(), len, "data") };
    guard(|| {
        offer(ticket, member(service)?.send(values::order(order)?, message()?)?.into());
        Ok(())
    })
}

/// Like vcast_group_wait_stable().
#[unsafe(no_mangle)]
pub extern "C" fn vcast_service_wait_stable(
    service: Option<&vcast_service>,
    ticket: Option<&vcast_ticket>,
    timeout_ns: i64,
) -> vcast_result {
    guard(|| {
        let &vcast_ticket { life, sequence } = required(ticket, "ticket")?;
        Ok(member(service)?.wait_stable(Ticket { life, sequence }, timeout(timeout_ns))?)
    })
}

/// Like vcast_group_counters().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_service_counters(
    service: Option<&vcast_service>,
    counters: *mut vcast_counter,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    guard(|| {
        let values = match part(service)? {
            Part::Member(service) => service.counters(),
            Part::Client(client) => client.counters(),
            Part::Listener(listener) => listener.counters(),
        };
        // SAFETY: the caller passes NULL or room for `capacity` counters.
        fill(unsafe { pointer::room(counters, capacity, "counters") }?, count, values.iter())
    })
}

/// Starts to leave. VCAST_EVENT_LEFT is the group's last event, and the calls still open by then end as in doubt.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_service_leave(service: Option<&vcast_service>) -> vcast_result {
    guard(|| {
        match part(service)? {
            Part::Member(service) => service.leave(),
            Part::Client(client) => client.leave(),
            Part::Listener(listener) => listener.leave(),
        }
        Ok(())
    })
}

/// Like vcast_group_force().
#[unsafe(no_mangle)]
pub extern "C" fn vcast_service_force(service: Option<&vcast_service>) -> vcast_result {
    guard(|| Ok(member(service)?.force()?))
}

/// Frees the handle. The node stays in the group.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_service_free(service: Option<Box<vcast_service>>) {
    free(service);
}
