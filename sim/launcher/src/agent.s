// The agent's code, which runs from a copy in the program's address space. It has no stack, and
// every signal is blocked. `agent.rs` describes its messages.

.pushsection .rodata
.globl bellpull_agent_start, bellpull_agent_end
.hidden bellpull_agent_start, bellpull_agent_end

bellpull_agent_start:
.Lstart:
    // The borrowed thread's clone, with our socket in r8. Only its child goes on.
    syscall
    // That starts the agent and ends, so the agent is no child of the program's.
    mov edi, {CLONE_VM}
    mov eax, {SYS_clone}
    syscall
    test eax, eax
    jnz .Lexit

    // Keep no file of the program's open.
    mov edi, r8d
    xor esi, esi
    mov eax, {SYS_dup2}
    syscall
    mov edi, 1
    mov esi, -1
    xor edx, edx
    mov eax, {SYS_close_range}
    syscall
    // Leave its job, which the terminal may stop.
    xor edi, edi
    xor esi, esi
    mov eax, {SYS_setpgid}
    syscall
    mov edi, {PR_SET_NAME}
    lea rsi, [rip + .Lstart + {NAME_OFFSET}]
    mov eax, {SYS_prctl}
    syscall
    // The message is still zero, which as a limit means no core dump.
    lea rbx, [rip + .Lstart + {MESSAGE_OFFSET}]
    mov edi, {RLIMIT_CORE}
    mov rsi, rbx
    mov eax, {SYS_setrlimit}
    syscall

.Lreply:
    xor edi, edi
    mov rsi, rbx
    mov edx, {MESSAGE_BYTES}
    mov eax, {SYS_write}
    syscall
    mov eax, {SYS_read}
    syscall
    cmp rax, rdx
    jne .Lexit

    // Faulting the page in turns a bad address into an error.
    mov r8, [rbx + {address}]
    mov rdi, r8
    and rdi, -{PAGE_SIZE}
    mov esi, 1
    mov edx, {MADV_POPULATE_WRITE}
    mov eax, {SYS_madvise}
    syscall
    mov [rbx + {error}], rax
    test rax, rax
    jnz .Lreply

    mov rax, [rbx + {value}]
    mov rdx, [rbx + {replacement}]
    cmp dword ptr [rbx + {bytes}], 8
    je .Lwide
    cmp dword ptr [rbx + {operation}], {SWAP}
    jb 1f
    ja 2f
    xchg [r8], eax
    jmp .Ldone
1:  lock xadd [r8], eax
    jmp .Ldone
2:  lock cmpxchg [r8], edx
    jmp .Ldone
.Lwide:
    cmp dword ptr [rbx + {operation}], {SWAP}
    jb 1f
    ja 2f
    xchg [r8], rax
    jmp .Ldone
1:  lock xadd [r8], rax
    jmp .Ldone
2:  lock cmpxchg [r8], rdx
.Ldone:
    mov [rbx + {value}], rax
    jmp .Lreply

.Lexit:
    xor edi, edi
    mov eax, {SYS_exit}
    syscall
bellpull_agent_end:
.popsection
