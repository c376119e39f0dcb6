// The container's first program. It forbids new namespaces, which would open more of the kernel,
// and sockets through which a descriptor could reach another sandbox. Then it becomes the relay.
//
// Usage: confine PRIVATE... -- PROGRAM ARGUMENT...
//        confine --service PROGRAM ARGUMENT...
//
// Unix sockets can be made only in the PRIVATE folders, which no other container has. PROGRAM gets
// one variable, CONFINED. This is linked statically, so that no LD_* setting runs code before it.

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef LANDLOCK_ACCESS_FS_REFER
#define LANDLOCK_ACCESS_FS_REFER (1ULL << 13)
#endif

#define CHANGE_FOLDERS                                                                          \
  (LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR | \
   LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER)

static int allow(int rules, const char *folder, __u64 access) {
  struct landlock_path_beneath_attr rule = {access, open(folder, O_PATH | O_CLOEXEC)};
  return syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

// The root itself is left out. On a rootless engine the sandbox's user owns it, and could otherwise
// rename a read-only folder, and put another in its place.
static int allow_top_folders(int rules) {
  DIR *root = opendir("/");
  if (!root) return -1;
  for (struct dirent *entry; (entry = readdir(root));) {
    char path[sizeof entry->d_name + 1];
    snprintf(path, sizeof path, "/%s", entry->d_name);
    if (entry->d_type == DT_LNK || !strcmp(path, "/.") || !strcmp(path, "/..")) continue;
    allow(rules, path, CHANGE_FOLDERS); // This fails for a file, which needs no rule.
  }
  return closedir(root);
}

// Folders can be changed only beneath this container's own root, which a descriptor from another
// container is not. Landlock also forbids mounting, and tracing any process outside these rules.
// Linux before 5.19 lacks REFER and refuses the set: there, no file could move between folders.
static int restrict_files(char **private_folders, int is_service) {
  struct landlock_ruleset_attr handled = {CHANGE_FOLDERS | LANDLOCK_ACCESS_FS_MAKE_SOCK};
  int rules = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
  if (rules < 0) return -1;
  if (is_service ? allow(rules, "/", CHANGE_FOLDERS) : allow_top_folders(rules)) return -1;
  for (char **folder = private_folders; *folder; folder++) {
    if (allow(rules, *folder, LANDLOCK_ACCESS_FS_MAKE_SOCK)) return -1;
  }
  return syscall(SYS_landlock_restrict_self, rules, 0);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP(test, value, if_so, if_not) BPF_JUMP(BPF_JMP | test | BPF_K, value, if_so, if_not)
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)
#define X32_BIT 0x40000000

// A filter cannot read clone3's flags. Told that the call does not exist, libc uses clone.
#define RULES_FOR(architecture, clone_number, unshare_number, setns_number) \
  LOAD(arch),                                                               \
  JUMP(BPF_JEQ, architecture, 0, 11),                                       \
  LOAD(nr),                                                                 \
  BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~X32_BIT),                            \
  JUMP(BPF_JEQ, SYS_clone3, 7, 0),                                          \
  JUMP(BPF_JEQ, setns_number, 5, 0),                                        \
  JUMP(BPF_JEQ, clone_number, 1, 0),                                        \
  JUMP(BPF_JEQ, unshare_number, 0, 2),                                      \
  LOAD(args[0]),                                                            \
  JUMP(BPF_JSET, CLONE_NEWUSER, 1, 0),                                      \
  ANSWER(SECCOMP_RET_ALLOW),                                                \
  ANSWER(SECCOMP_RET_ERRNO | EPERM),                                        \
  ANSWER(SECCOMP_RET_ERRNO | ENOSYS)

// With no capabilities, a mount namespace can be had only through a new user namespace.
static int forbid_namespaces(void) {
#if defined(__x86_64__) || defined(__aarch64__)
  struct sock_filter rules[] = {
#ifdef __x86_64__
    RULES_FOR(AUDIT_ARCH_X86_64, SYS_clone, SYS_unshare, SYS_setns),
    RULES_FOR(AUDIT_ARCH_I386, 120, 310, 346),
#else
    RULES_FOR(AUDIT_ARCH_AARCH64, SYS_clone, SYS_unshare, SYS_setns),
    RULES_FOR(AUDIT_ARCH_ARM, 120, 337, 375),
#endif
    ANSWER(SECCOMP_RET_ERRNO | ENOSYS),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
#else
  return -1;
#endif
}

// A sandbox can pass its service a descriptor of a folder that other sandboxes have too. This keeps
// the service from making a socket there.
static int run_service(char **program) {
  restrict_files((char *[]){"/", NULL}, 1);
  execvp(program[0], program);
  perror(program[0]);
  return 127;
}

int main(int count, char **words) {
  if (count > 2 && !strcmp(words[1], "--service")) return run_service(words + 2);
  int divider = 1;
  while (divider < count && strcmp(words[divider], "--")) divider++;
  if (divider + 1 >= count) {
    fputs("usage: confine PRIVATE... -- PROGRAM ARGUMENT...\n", stderr);
    return 2;
  }
  words[divider] = NULL;
  char **program = words + divider + 1;
  // A kernel or a runtime may lack either restriction. The engine's own isolation holds without them.
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  restrict_files(words + 1, 0);
  forbid_namespaces();
  execve(program[0], program, (char *[]){"CONFINED=1", NULL});
  perror(program[0]);
  return 127;
}
