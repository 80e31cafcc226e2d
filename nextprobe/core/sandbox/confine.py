"""Landlock for files, ports and signals, and seccomp for the system calls that it leaves open.

Neither needs a privilege or a program, and neither can be undone.
"""

import ctypes
import errno
import os
import platform
import socket
import struct
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

LEAST_VERSION = 3  # Earlier ones let any file be truncated.
PORTS_VERSION, SCOPES_VERSION = 4, 6
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
ALL_ACCESS, ON_FILES = (1 << 15) - 1, EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
# To make and use files by their names, as POSIX semaphores do, without seeing those of others.
BLIND_ACCESS = READ_FILE | WRITE_FILE | TRUNCATE | 1 << 5 | 1 << 8
BIND_AND_CONNECT, CONNECT, SOCKETS_AND_SIGNALS = 3, 2, 3
NO_NEW_PRIVILEGES, SET_SECCOMP = 38, 22

# System calls by their numbers on each machine; None where one does not exist.
MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
SOCKET, SOCKET_PAIR, PRLIMIT = (41, 198), (53, 199), (302, 261)
CONNECTING = {"connect": (42, 203), "accept": (43, 202), "accept4": (288, 242)}
DENIED = {
    "ptrace": (101, 117), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271),
    "io_uring_setup": (425, 425), "unshare": (272, 97), "setns": (308, 268), "bpf": (321, 280),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190),
    "semctl": (66, 191), "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188),
    "msgctl": (71, 187), "mq_open": (240, 180), "setpriority": (141, 140),
}  # fmt: skip
# These report success and do nothing, so that ordinary programs work. The first two would leave
# the process group, and the others would reach the attributes of files outside.
FEIGNED = {
    "setsid": (112, 157), "setpgid": (109, 154),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
}  # fmt: skip
SIGNALS = {
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "pidfd_send_signal": (424, 424),
}  # fmt: skip
LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
ALLOW, FAIL_WITH, KILL = 0x7FFF0000, 0x00050000, 0x80000000
NUMBER, MACHINE, FIRST_ARGUMENT, SECOND_ARGUMENT, THIRD_ARGUMENT = 0, 4, 16, 24, 32
# A linker sets this mode on what it makes. Landlock cannot tell whose file that is.
EXECUTABLE = 0o755
MODES = {"chmod": SECOND_ARGUMENT, "fchmod": SECOND_ARGUMENT, "fchmodat": THIRD_ARGUMENT}

libc = ctypes.CDLL(None, use_errno=True)
Step = tuple[int, int, int, int]


def landlock_version() -> int:
    """0 if this system cannot confine a process."""
    if sys.platform != "linux" or platform.machine() not in MACHINES:
        return 0
    version = libc.syscall(CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    return int(version) if version >= LEAST_VERSION else 0


def prepare(
    readable: Sequence[str],
    listable: Sequence[str],
    writable: Sequence[str],
    ports: Sequence[int],
    has_gpu: bool = False,
) -> Callable[[], None]:
    """What confines the process that calls it. The rules are built once for many children."""
    return enforcer(ruleset(readable, listable, writable, ports), ports, has_gpu)


def ruleset(
    readable: Sequence[str],
    listable: Sequence[str],
    writable: Sequence[str],
    ports: Sequence[int] | None,
) -> int:
    """A handle on Landlock's rules. `ports` is None for the whole network."""
    version = landlock_version()
    handled = ALL_ACCESS, BIND_AND_CONNECT * (version >= PORTS_VERSION and ports is not None)
    attributes = struct.pack("QQQ", *handled, SOCKETS_AND_SIGNALS * (version >= SCOPES_VERSION))
    rules = checked(libc.syscall(CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    allow(rules, readable, EXECUTE | READ_FILE | READ_DIR)
    allow(rules, listable, READ_DIR)
    allow(rules, writable, ALL_ACCESS)
    for port in (ports or ()) if version >= PORTS_VERSION else ():
        checked(libc.syscall(ADD_RULE, rules, 2, struct.pack("QQ", CONNECT, port), 0))
    return rules


def allow(rules: int, paths: Sequence[str], access: int) -> None:
    """Add a rule for each path that exists."""
    for path in paths:
        with suppress(FileNotFoundError, PermissionError):
            handle = os.open(path, os.O_PATH)
            allowed = access if os.path.isdir(path) else access & ON_FILES  # noqa: PTH112
            checked(libc.syscall(ADD_RULE, rules, 1, struct.pack("=Qi", allowed, handle), 0))
            os.close(handle)


def enforcer(
    rules: int, ports: Sequence[int] | None, has_gpu: bool, builds: bool = False
) -> Callable[[], None]:
    """What puts the process that calls it under the rules. One that `builds` can make files
    executable, and lead process groups."""
    has_ports = None if ports is None else bool(ports)
    filter_calls = prepare_filter(has_ports, landlock_version() >= SCOPES_VERSION, has_gpu, builds)

    def confine() -> None:
        if has_gpu or builds:
            # CUDA reads its process's maps, and names its threads. The handles stay open, or the
            # kernel could make these folders anew, as ones that the rules do not know.
            reading = READ_FILE | READ_DIR
            for own, access in (("", reading), ("task", reading | WRITE_FILE | TRUNCATE)):
                rule = struct.pack("=Qi", access, os.open(f"/proc/self/{own}", os.O_PATH))
                checked(libc.syscall(ADD_RULE, rules, 1, rule, 0))
        filter_calls()
        checked(libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)))  # Root's powers go too.
        checked(libc.syscall(RESTRICT_SELF, rules, 0))
        os.close(rules)

    return confine


def prepare_filter(
    has_ports: bool | None, has_scopes: bool = True, has_gpu: bool = False, builds: bool = False
) -> Callable[[], None]:
    """The seccomp filter alone. In namespaces it keeps a worker from leaving the next a note."""
    if platform.machine() not in MACHINES:
        return lambda: None
    steps = _filter(has_ports, has_scopes, has_gpu, builds)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))

    def install() -> None:
        checked(libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0))
        header = struct.pack("HP", len(steps), ctypes.addressof(program))
        checked(libc.prctl(SET_SECCOMP, 2, header, 0, 0))

    return install


def _filter(
    has_ports: bool | None, has_scopes: bool, has_gpu: bool = False, builds: bool = False
) -> list[Step]:
    """A BPF program. A jump's two numbers are the steps to skip if its test holds, and if not."""
    column = list(MACHINES).index(platform.machine())
    allow, deny = (RETURN, 0, 0, ALLOW), (RETURN, 0, 0, FAIL_WITH | errno.EPERM)

    def on(call: tuple[int | None, int | None], *then: Step) -> list[Step]:
        return [] if (number := call[column]) is None else [(IF_EQUAL, 0, len(then), number), *then]

    steps = [(LOAD, 0, 0, MACHINE), (IF_EQUAL, 1, 0, MACHINES[platform.machine()])]
    steps += [(RETURN, 0, 0, KILL), (LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, 1 << 30), deny]
    for call in (*DENIED.values(), *([] if has_scopes else SIGNALS.values())):
        steps += on(call, deny)
    feign = RETURN, 0, 0, FAIL_WITH
    for name, mode in MODES.items() if builds else ():
        is_usual = (LOAD, 0, 0, mode), (AND, 0, 0, 0o7777), (IF_EQUAL, 0, 1, EXECUTABLE)
        steps += on(FEIGNED[name], *is_usual, allow, feign)
    for name, feigned in FEIGNED.items():
        steps += [] if builds and name in ("setsid", "setpgid") else on(feigned, feign)
    steps += on(PRLIMIT, (LOAD, 0, 0, FIRST_ARGUMENT), (IF_EQUAL, 0, 1, 0), allow, deny)
    # One of a pair of datagram sockets could still send to any socket in the file system.
    kind = (LOAD, 0, 0, SECOND_ARGUMENT), (AND, 0, 0, 0xF)
    connected = (IF_EQUAL, 1, 0, socket.SOCK_STREAM), (IF_EQUAL, 0, 1, socket.SOCK_SEQPACKET)
    steps += on(SOCKET_PAIR, *kind, *connected, allow, deny)
    if has_ports is None:
        internet = (IF_EQUAL, 1, 0, socket.AF_INET), (IF_EQUAL, 0, 1, socket.AF_INET6)
        return [*steps, *on(SOCKET, (LOAD, 0, 0, FIRST_ARGUMENT), *internet, allow, deny), allow]
    if has_gpu:
        # CUDA listens on a local socket, and looks for a daemon's. Neither ever gets a peer.
        for call in CONNECTING.values():
            steps += on(call, (RETURN, 0, 0, FAIL_WITH | errno.ENOENT))
        local = (LOAD, 0, 0, FIRST_ARGUMENT), (IF_EQUAL, 0, 5, socket.AF_UNIX)
        steps += on(SOCKET, *local, *kind, *connected, allow, deny)
    tcp = [(LOAD, 0, 0, FIRST_ARGUMENT), (IF_EQUAL, 0, 7, socket.AF_INET), *kind]
    tcp += [(IF_EQUAL, 0, 4, socket.SOCK_STREAM), (LOAD, 0, 0, THIRD_ARGUMENT)]
    tcp += [(IF_EQUAL, 1, 0, 0), (IF_EQUAL, 0, 1, socket.IPPROTO_TCP), allow]
    return [*steps, *on(SOCKET, *tcp * has_ports, deny), allow]


def checked(result: int) -> int:
    """The result of a call into the C library, unless that failed."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
