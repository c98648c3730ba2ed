# The lifetime of the library's objects.

ctypedef void (*destroy_fn)(void *) noexcept nogil


@cython.no_gc
cdef class Handle:
    """Owns one object of the library, which any thread may close at any moment.

    A call holds `calls` for reading, from enter() to leave(). No Python code runs in between, so
    whoever closes the handle never waits for its own thread, and waits for another only until the
    end of one short call.

    Closing a handle first closes its children. A child keeps its parent alive, and the cycle
    collector never sees a handle, so they are also freed in that order.
    """

    cdef void *pointer
    cdef destroy_fn destroy
    cdef str kind
    cdef unsigned fork_depth
    cdef pthread_rwlock_t calls
    cdef Handle parent
    cdef set children  # their addresses, which do not keep them alive

    def __cinit__(self):
        self.children = set()
        self.fork_depth = hold_fork_depth
        pthread_rwlock_init(&self.calls, NULL)

    def __dealloc__(self):
        self.end()

    cdef int own(self, str kind, void *pointer, destroy_fn destroy, Handle parent) except -1:
        """Take an object, which was made from its parent's with the GIL held throughout."""
        self.kind, self.pointer, self.destroy, self.parent = kind, pointer, destroy, parent
        if parent is not None:
            parent.children.add(<uintptr_t><void *>self)
        return 0

    cdef void *get(self) except NULL:
        """Return the object, which stays valid until the GIL is released or Python code runs."""
        if self.fork_depth != hold_fork_depth:
            raise StateError(f"a forked child cannot use its parent's {self.kind}")
        if self.pointer == NULL:
            raise StateError(f"the {self.kind} is closed")
        return self.pointer

    cdef void *enter(self) except NULL:
        """Return the object, which stays valid until leave()."""
        cdef void *pointer = self.get()
        pthread_rwlock_rdlock(&self.calls)
        return pointer

    cdef sa2a_status_t leave(self, sa2a_status_t status) noexcept nogil:
        pthread_rwlock_unlock(&self.calls)
        return status

    cdef void leave_parent(self) noexcept:
        if self.parent is not None:
            self.parent.children.discard(<uintptr_t><void *>self)

    cdef void *take(self) noexcept:
        """Refuse new calls, close the children, and return the object once no call is using it."""
        cdef void *pointer = self.pointer
        self.pointer = NULL
        if pointer == NULL or self.fork_depth != hold_fork_depth:
            return NULL
        while self.children:
            (<Handle><void *><uintptr_t>self.children.pop()).close()
        with nogil:
            pthread_rwlock_wrlock(&self.calls)
            pthread_rwlock_unlock(&self.calls)
        return pointer

    cdef void end(self) noexcept:
        cdef Handle parent = self.parent
        self.leave_parent()
        if self.pointer == NULL or self.fork_depth != hold_fork_depth:
            return
        # This counts as a call on the parent, which therefore is not destroyed meanwhile.
        cdef pthread_rwlock_t *parent_calls = &parent.calls if parent is not None else NULL
        if parent_calls != NULL:
            pthread_rwlock_rdlock(parent_calls)
        cdef void *pointer = self.take()
        with nogil:
            self.destroy(pointer)
            if parent_calls != NULL:
                pthread_rwlock_unlock(parent_calls)

    def close(self):
        self.end()

    @property
    def closed(self):
        return self.pointer == NULL or self.fork_depth != hold_fork_depth
