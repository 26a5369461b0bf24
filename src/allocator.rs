//! mimalloc serves the whole program, librdkafka included. librdkafka allocates each record on one thread and frees it on
//! another, which is slow with glibc's allocator.

use mimalloc::{MiMalloc, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

const OPTIONS: [(sys::mi_option_t, libc::c_long); 2] = [
    // In KiB. The usual 1 GiB counts against `ulimit -v`, and is all that a jq program may have.
    (sys::mi_option_arena_reserve, 32 << 10),
    // How many milliseconds freed memory is kept. The usual second makes a scan's peak a fifth higher.
    (sys::mi_option_purge_delay, 100),
];

/// The shared libraries allocate as they start, and only this section runs before them.
#[used]
#[unsafe(link_section = ".preinit_array")]
static BEFORE_ANY_ALLOCATION: extern "C" fn() = configure;

extern "C" fn configure() {
    for (option, value) in OPTIONS {
        // SAFETY: this takes no pointer, and may be called at any time.
        unsafe { sys::mi_option_set_default(option, value) };
    }
}
