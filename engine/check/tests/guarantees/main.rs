//! For each guarantee, small runs that break it and legal oddities that do not.

mod delivery;
mod evidence;
mod linearizable;
mod membership;
mod script;
mod uniform;
