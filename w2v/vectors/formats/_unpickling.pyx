# cython: boundscheck=True, wraparound=True, nonecheck=True
"""Interprets a pickle of protocol 2 to 5 as data. Nothing that it names is imported or called.

Built-in containers and NumPy values are rebuilt from their bytes, and any other object becomes a
`Placeholder`. `pickle.Unpickler` would let a few bytes take unbounded time or overflow the stack,
by using a tuple with shared or deeply nested items as a key.
"""

import math
import re
import struct
import time
from collections import Counter, OrderedDict, defaultdict

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint8_t, uint64_t

BASE_BUDGET_BYTES, BUDGET_RATIO = 64 << 20, 256
MAX_KEY_DEPTH, MAX_HASH_COLLISIONS, MAX_NDIM = 8, 32, 32
MAX_LINE_BYTES = 1000
# CPU time. A pause, such as a garbage collection, counts as at most MAX_BATCH_SECONDS.
KEY_SECONDS, MAX_BATCH_SECONDS, MAX_EXCESS_SECONDS = 1e-5, 0.1, 1.0
DTYPE_CODE = re.compile(r"[biufcSUOMmV]\d{1,9}")
DEFAULT_FACTORIES = frozendict(int=int, long=int, float=float, list=list, set=set, dict=dict)
NUMPY_MODULES = (
    "numpy.core.multiarray", "numpy._core.multiarray", "numpy.core.numeric", "numpy._core.numeric"
)
MODULE_ALIASES = frozendict.fromkeys(NUMPY_MODULES, "numpy") | {
    "__builtin__": "builtins",
    **dict.fromkeys(["UserList", "UserString"], "collections"),  # as Python 3.4 wrote it
}

cdef enum:
    READ_BYTES = 1 << 20
    KEY_BATCH_SIZE = 256
    # Estimates of memory use.
    OPCODE_BYTES = 24
    OBJECT_BYTES = 72
    SET_BYTES = 216

cdef enum:  # the opcodes, as `pickletools` documents them
    MARK = 0x28, EMPTY_TUPLE = 0x29, STOP = 0x2e, POP = 0x30, POP_MARK = 0x31, BINBYTES = 0x42
    SHORT_BINBYTES = 0x43, BINFLOAT = 0x47, INT = 0x49, BININT = 0x4a, BININT1 = 0x4b
    BININT2 = 0x4d, NONE = 0x4e, REDUCE = 0x52, BINSTRING = 0x54, SHORT_BINSTRING = 0x55
    BINUNICODE = 0x58, EMPTY_LIST = 0x5d, APPEND = 0x61, BUILD = 0x62, GLOBAL = 0x63
    APPENDS = 0x65, BINGET = 0x68, LONG_BINGET = 0x6a, OBJ = 0x6f, BINPUT = 0x71
    LONG_BINPUT = 0x72, SETITEM = 0x73, TUPLE = 0x74, SETITEMS = 0x75, EMPTY_DICT = 0x7d
    PROTO = 0x80, NEWOBJ = 0x81, TUPLE1 = 0x85, TUPLE2 = 0x86, TUPLE3 = 0x87, NEWTRUE = 0x88
    NEWFALSE = 0x89, LONG1 = 0x8a, LONG4 = 0x8b, SHORT_BINUNICODE = 0x8c, BINUNICODE8 = 0x8d
    BINBYTES8 = 0x8e, EMPTY_SET = 0x8f, ADDITEMS = 0x90, FROZENSET = 0x91, NEWOBJ_EX = 0x92
    STACK_GLOBAL = 0x93, MEMOIZE = 0x94, FRAME = 0x95, BYTEARRAY8 = 0x96, READONLY_BUFFER = 0x98

cdef object UNSET = object()


class Placeholder:
    """A class or function that a pickle names, or with `arguments` the result of calling it."""

    __slots__ = ("module", "name", "arguments", "state", "_memo_index")

    def __init__(self, module, name, arguments=None):
        self.module, self.name, self.arguments = module, name, arguments
        self.state = self._memo_index = None

    def __repr__(self):
        return f"<placeholder for {self.module[:80]}.{self.name[:80]}>"


cdef class Budget:
    """Bounds the memory and time of reading by the size of the stored files."""

    cdef double _remaining, _excess_seconds
    cdef dict _keys_by_hash

    def __cinit__(self):
        self._remaining, self._keys_by_hash = BASE_BUDGET_BYTES, {}

    def add_input(self, byte_count):
        self._remaining += BUDGET_RATIO * byte_count

    cpdef int charge(self, double byte_count) except -1:
        self._remaining -= byte_count
        if self._remaining < 0:
            raise ValueError(
                f"it expands to over {BASE_BUDGET_BYTES >> 20} MB plus {BUDGET_RATIO} times its"
                " size, which is the limit; if it is compressed, unpack it"
            )
        return 0

    def iterate_keys(self, list keys not None):
        """Yield `keys` for insertion or lookup, and limit the CPU time that the caller takes.

        The hash of a number or tuple is not randomized, so distinct hashes can be chosen to
        share one probe sequence, whatever the size of the table.
        """
        cdef Py_ssize_t start
        for start in range(0, len(keys), KEY_BATCH_SIZE):
            batch, is_timed = keys[start : start + KEY_BATCH_SIZE], False
            for key in batch:
                self._charge_key(key)
                is_timed = is_timed or type(key) is not str
            started = time.thread_time() if is_timed else 0
            yield from batch
            if is_timed:
                elapsed = min(time.thread_time() - started, MAX_BATCH_SECONDS)
                excess = self._excess_seconds + elapsed - KEY_SECONDS * (len(batch) + 1)
                self._excess_seconds = max(excess, 0)
                if excess > MAX_EXCESS_SECONDS:
                    raise ValueError("too many of its keys collide in a hash table")

    cdef int _charge_key(self, key) except -1:
        cdef list colliding
        self._charge_items(key, 0)
        if isinstance(key, (str, bytes)) or (type(key) is int and key.bit_length() <= 64):
            return 0
        colliding = self._keys_by_hash.setdefault(hex(hash(key)), [])
        if key not in colliding:
            colliding.append(key)
            if len(colliding) > MAX_HASH_COLLISIONS:
                raise ValueError(f"over {MAX_HASH_COLLISIONS} keys have the same hash")
        return 0

    cdef int _charge_items(self, key, int depth) except -1:
        if isinstance(key, (str, bytes)):
            return self.charge(OPCODE_BYTES + len(key))
        if isinstance(key, int):
            return self.charge(OPCODE_BYTES + key.bit_length())
        if isinstance(key, (tuple, frozenset)):
            if depth == MAX_KEY_DEPTH:
                raise ValueError(f"a key is nested over {MAX_KEY_DEPTH} levels deep")
            for item in key:
                self._charge_items(item, depth + 1)
        return self.charge(OBJECT_BYTES)


cdef class Unpickler:
    """`read(n)` returns up to n bytes. `load` raises EOFError or ValueError for bad input."""

    cdef object _read
    cdef Budget _budget
    cdef bytes _buffer
    cdef Py_ssize_t _offset, _buffer_start
    cdef list _stack, _outer_stacks, _memo

    def __init__(self, read, Budget budget not None):
        self._read, self._budget, self._buffer = read, budget, b""
        self._stack, self._outer_stacks, self._memo = [], [], []

    @property
    def position(self):
        return self._buffer_start + self._offset

    def load(self):
        cdef uint8_t opcode
        try:
            while (opcode := self._read_unsigned(1)) != STOP:
                self._budget.charge(OPCODE_BYTES)
                self._execute(opcode)
            return self._stack.pop()
        except (AttributeError, LookupError, OverflowError, SystemError, TypeError) as error:
            raise ValueError("an opcode has invalid operands") from error
        finally:
            self._stack = self._outer_stacks = self._memo = None

    cdef int _execute(self, uint8_t opcode) except -1:
        cdef list stack = self._stack, items
        if opcode == MEMOIZE:
            self._memoize(len(self._memo))
        elif opcode in (BINPUT, LONG_BINPUT):
            self._memoize(self._read_unsigned(1 if opcode == BINPUT else 4))
        elif opcode in (BINGET, LONG_BINGET):
            if (value := self._memo[self._read_unsigned(1 if opcode == BINGET else 4)]) is UNSET:
                raise IndexError
            stack.append(value)
        elif opcode == MARK:
            self._budget.charge(OBJECT_BYTES)
            self._outer_stacks.append(stack)
            self._stack = []
        elif opcode in (POP, POP_MARK):
            stack.pop() if opcode == POP and stack else self._pop_mark()
        elif opcode in (APPEND, APPENDS):
            items = [stack.pop()] if opcode == APPEND else self._pop_mark()
            if type(target := self._stack[-1]) is not Placeholder:
                list.extend(<list?>target, items)
        elif opcode in (SETITEM, SETITEMS):
            items = self._pop_items(2) if opcode == SETITEM else self._pop_mark()
            self._set_items(self._stack[-1], items)
        elif opcode == ADDITEMS:
            keys = self._budget.iterate_keys(self._pop_mark())
            (<set?>self._stack[-1]).update(keys)
        elif opcode == BUILD:
            self._set_state(stack.pop())
        elif opcode in (PROTO, FRAME):
            self._read_unsigned(1 if opcode == PROTO else 8)
        elif opcode != READONLY_BUFFER:
            value = self._create_value(opcode)
            self._stack.append(value)
        return 0

    cdef object _create_value(self, uint8_t opcode):
        if opcode in (SHORT_BINUNICODE, BINUNICODE, BINUNICODE8):
            length_size = 1 if opcode == SHORT_BINUNICODE else 4 if opcode == BINUNICODE else 8
            return self._read_sized(length_size).decode("utf-8", "surrogatepass")
        if opcode in (BININT1, BININT2):
            return self._read_unsigned(1 if opcode == BININT1 else 2)
        if opcode == BININT:
            return <int32_t>self._read_unsigned(4)
        if opcode in (NONE, NEWTRUE, NEWFALSE):
            return None if opcode == NONE else opcode == NEWTRUE
        if opcode == BINFLOAT:
            return struct.unpack(">d", self._read_bytes(8))[0]
        if opcode in (LONG1, LONG4):
            data = self._read_sized(1 if opcode == LONG1 else 4)
            return int.from_bytes(data, "little", signed=True)
        if opcode == INT:  # which Python 2 wrote for 64-bit values
            return int(self._read_line())
        if opcode in (SHORT_BINSTRING, BINSTRING):  # Python 2's str, decoded as gensim does
            return self._read_sized(1 if opcode == SHORT_BINSTRING else 4).decode("latin-1")
        if opcode in (SHORT_BINBYTES, BINBYTES, BINBYTES8):
            length_size = 1 if opcode == SHORT_BINBYTES else 4 if opcode == BINBYTES else 8
            return self._read_sized(length_size)
        if opcode == BYTEARRAY8:
            return bytearray(self._read_sized(8))
        self._budget.charge(SET_BYTES if opcode in (EMPTY_SET, FROZENSET) else OBJECT_BYTES)
        if opcode in (EMPTY_LIST, EMPTY_DICT, EMPTY_SET):
            return [] if opcode == EMPTY_LIST else {} if opcode == EMPTY_DICT else set()
        if opcode in (EMPTY_TUPLE, TUPLE):
            return tuple(self._pop_mark()) if opcode == TUPLE else ()
        if opcode in (TUPLE1, TUPLE2, TUPLE3):
            return tuple(self._pop_items(opcode - TUPLE1 + 1))
        if opcode == FROZENSET:
            return frozenset(self._budget.iterate_keys(self._pop_mark()))
        if opcode in (GLOBAL, STACK_GLOBAL):
            if opcode == GLOBAL:
                self._stack += [self._read_line(), self._read_line()]
            names = self._pop_items(2)
            if type(names[0]) is not str or type(names[1]) is not str:
                raise TypeError
            self._budget.charge(len(names[0]))
            return Placeholder(MODULE_ALIASES.get(names[0], names[0]), names[1])
        if opcode in (REDUCE, NEWOBJ, NEWOBJ_EX):
            function, arguments = self._pop_items(3 if opcode == NEWOBJ_EX else 2)[:2]
            return self._create_object(function, arguments)
        if opcode == OBJ:  # for Python 2's classic classes
            function, *arguments = self._pop_mark()
            return self._create_object(function, tuple(arguments))
        raise ValueError(f"the opcode {opcode:#04x} is not supported")

    cdef object _create_object(self, function, tuple arguments):
        if type(function) is not Placeholder or arguments is None:
            raise TypeError
        cdef str module = function.module, name = function.name
        if module == "numpy":
            if name == "scalar" and len(arguments) == 2:
                if (array := self._create_array((), arguments[0], False, arguments[1])) is not None:
                    return array[()]
            elif name == "_frombuffer" and len(arguments) == 4:
                data, dtype, shape, order = arguments
                if (array := self._create_array(shape, dtype, order == "F", data)) is not None:
                    return array
        elif module == "_codecs" and name == "encode":  # bytes in protocol 2
            self._budget.charge(len(arguments[0]))
            return (<str?>arguments[0]).encode("latin-1")
        elif module == "builtins":
            if name in ("set", "frozenset"):
                items = self._budget.iterate_keys(arguments[0] if arguments else [])
                self._budget.charge(SET_BYTES)
                return set(items) if name == "set" else frozenset(items)
            if name == "complex":
                return complex(<double>arguments[0], <double>arguments[1])
            if name in ("bytes", "bytearray"):
                data = <bytes?>arguments[0] if arguments else b""
                self._budget.charge(len(data))
                return data if name == "bytes" else bytearray(data)
        elif module == "collections":
            if name == "Counter" or (name == "OrderedDict" and not arguments):
                mapping = <dict?>arguments[0] if arguments else {}
                result = Counter() if name == "Counter" else OrderedDict()
                self._set_items(result, [item for pair in mapping.items() for item in pair])
                return result
            if name == "defaultdict" and not arguments:
                return defaultdict()
            if name == "defaultdict" and arguments[0].module == "builtins":
                if (factory := DEFAULT_FACTORIES.get(arguments[0].name)) is not None:
                    return defaultdict(factory)
        return Placeholder(module, name, arguments)

    cdef int _set_state(self, state) except -1:
        if type(target := self._stack[-1]) is not Placeholder:
            return 0  # the attributes of an OrderedDict
        target.state = state
        if target.name == "_reconstruct" and target.module == "numpy" and len(<tuple?>state) == 5:
            array = self._create_array(state[1], state[2], state[3], state[4])
            if array is not None and target.arguments[0].name in ("ndarray", "memmap"):
                self._stack[-1] = array
                if target._memo_index is not None:
                    self._memo[target._memo_index] = array
        return 0

    cdef object _create_array(self, tuple shape, saved_dtype, is_column_major, data):
        """Return None for a dtype that is not supported."""
        if (dtype := self._create_dtype(saved_dtype, True)) is None:
            return None
        if len(shape) > MAX_NDIM or not all([type(n) is int and 0 <= n < 2**48 for n in shape]):
            raise ValueError("an array has an invalid shape")
        if not isinstance(data, list if dtype.hasobject else (bytes, bytearray, str)):
            return None
        self._budget.charge(OBJECT_BYTES + len(data) * (8 if dtype.hasobject else 1))
        if len(data) != math.prod(shape) * (1 if dtype.hasobject else dtype.itemsize):
            raise ValueError(f"an array of {dtype.name} with shape {shape} has length {len(data)}")
        if not dtype.itemsize:
            return None if shape else np.zeros((), dtype)
        if not dtype.hasobject:
            data = data.encode("latin-1") if isinstance(data, str) else bytes(data)
        elif any([type(item) is np.ndarray and item.dtype.hasobject for item in data]):
            return None  # NumPy frees nested arrays recursively, which can overflow the stack
        if not data:
            self._budget.charge(max(shape))  # a loop over its rows would still take time
            return np.empty(shape, dtype)
        array = np.empty(0, np.uint8)
        array.__setstate__((1, shape, dtype, is_column_major is True, data))  # with no copy
        return array

    cdef object _create_dtype(self, saved, bint allow_fields):
        if saved.name != "dtype" or not DTYPE_CODE.fullmatch(code := saved.arguments[0]):
            return None
        state = <tuple?>saved.state
        if code[0] == "V":
            if not (allow_fields and state[3]):
                return None
            self._budget.charge(10 * OBJECT_BYTES * len(<tuple?>state[3]))
            names = list(self._budget.iterate_keys([<str?>name for name in state[3]]))
            formats = [self._create_dtype(state[4][name][0], False) for name in names]
            if any([field is None or field.hasobject for field in formats]):
                return None
            offsets = [<Py_ssize_t>state[4][name][1] for name in names]
            size = int(code[1:])
            return np.dtype(dict(names=names, formats=formats, offsets=offsets, itemsize=size))
        if code[0] in "Mm":
            unit, count = state[8][1][:2]
            if not ((unit := (<bytes?>unit)[:8].decode()).isalpha() and <int>count > 0):
                return None
            code += f"[{<int>count}{unit}]"
        return np.dtype("O" if code[0] == "O" else (">" if state[1] == ">" else "<") + code)

    cdef int _set_items(self, target, list items) except -1:
        cdef Py_ssize_t index = 1
        if isinstance(target, dict):
            for key in self._budget.iterate_keys(items[::2]):
                target[key] = items[index]
                index += 2
        elif type(target) is not Placeholder:
            raise TypeError
        return 0

    cdef int _memoize(self, Py_ssize_t index) except -1:
        value = self._stack[-1]
        if type(value) is Placeholder:
            value._memo_index = index
        if index >= len(self._memo):
            self._budget.charge(8.0 * (index - len(self._memo)))
            while index >= len(self._memo):
                self._memo.append(UNSET)
        self._memo[index] = value
        return 0

    cdef list _pop_mark(self):
        items, self._stack = self._stack, self._outer_stacks.pop()
        return items

    cdef list _pop_items(self, int count):
        cdef list items = [self._stack.pop() for _ in range(count)]
        items.reverse()
        return items

    cdef int _fill_buffer(self, Py_ssize_t count) except -1:
        """Make `count` unread bytes available."""
        cdef list chunks = [self._buffer[self._offset :]]
        cdef Py_ssize_t missing = count - (len(self._buffer) - self._offset)
        while missing > 0:
            PyErr_CheckSignals()
            if not (chunk := self._read(READ_BYTES)):
                raise EOFError
            chunks.append(chunk)
            missing -= len(chunk)
        self._buffer_start += self._offset
        self._buffer, self._offset = b"".join(chunks), 0
        return 0

    cdef uint64_t _read_unsigned(self, int size) except? 0xFFFFFFFFFFFFFFFF:
        if size > len(self._buffer) - self._offset:
            self._fill_buffer(size)
        cdef const uint8_t* data = self._buffer
        cdef uint64_t value = 0
        cdef int index
        for index in range(size):
            value |= <uint64_t>data[self._offset + index] << 8 * index
        self._offset += size
        return value

    cdef bytes _read_bytes(self, Py_ssize_t count):
        if count > len(self._buffer) - self._offset:
            self._fill_buffer(count)
        self._offset += count
        return self._buffer[self._offset - count : self._offset]

    cdef bytes _read_sized(self, int length_size):
        cdef uint64_t count = self._read_unsigned(length_size), index = 0
        if count <= READ_BYTES:
            self._budget.charge(count)
            return self._read_bytes(count)
        # In chunks, since `count` may be false, and a pipe's budget grows as it is read.
        cdef list chunks = []
        while index < count:
            chunks.append(self._read_bytes(min(count - index, <uint64_t>READ_BYTES)))
            self._budget.charge(2 * READ_BYTES)
            index += READ_BYTES
        return b"".join(chunks)

    cdef str _read_line(self):
        line = bytearray()
        while (byte := self._read_unsigned(1)) != 10:
            line.append(byte)
            if len(line) > MAX_LINE_BYTES:
                raise ValueError(f"a name has over {MAX_LINE_BYTES:,} bytes")
        self._budget.charge(OPCODE_BYTES * len(line))
        return line.decode()
