// Runs a grid on one CPU thread, and reports what a real device would let pass or get wrong.
//
// Each CUDA thread is a fiber that runs until it has to wait. Kernels are compiled with
// -fsanitize=thread but linked against this file, so every access that they make arrives here.

#undef _FORTIFY_SOURCE  // Its longjmp refuses to change stacks.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

struct Triple { unsigned x, y, z; };
extern "C" { Triple threadIdx, blockIdx, blockDim, gridDim; }

namespace {

constexpr int MOST_THREADS = 1024, WARP = 32, PAGE = 256;
constexpr size_t STACK = 512 * 1024;

enum State { READY, AT_BARRIER, IN_WARP, DONE };

struct Thread {
  jmp_buf place;
  char* stack;
  State state;
  void* site;  // Where it waits.
  unsigned mask;
  int source;  // The lane that it shuffles from, or -1 at a __syncwarp.
  unsigned long long offered, received;
  unsigned long trip;  // A hash of how far it has come in each loop around it.
  long met[WARP];  // When it last left a __syncwarp with each lane.
} threads[MOST_THREADS];

struct Touch { long block, time; int thread; };  // A time of 0 means never.
struct History { Touch written, read, read_by_another; };

// Python fills in the first three. Shared memory comes first, and is tracked byte by byte.
struct Region { char* start; long bytes, itemsize; History** pages; };

struct Access { long block, thread, site, trip, region, at, bytes; };  // As in traffic.py.
struct { Access* lines; long length, room; bool is_kept; } access_log;

jmp_buf scheduler;
Region* regions;
int region_count, current = -1;
long block, now, block_start, last_barrier;
void (*entry)(void**);
void** arguments;
char failure[256];

[[noreturn]] void fail(const char* what) {
  snprintf(failure, sizeof failure, "%s (block %ld, thread %d)", what, block, current);
  _longjmp(scheduler, 1);
}

void wait(State state) {
  threads[current].state = state;
  if (!_setjmp(threads[current].place)) _longjmp(scheduler, 1);
}

void fiber() {
  for (;;) {
    entry(arguments);
    wait(DONE);
  }
}

__attribute__((noinline)) void resume(int number, bool started) {
  Thread& thread = threads[current = number];
  threadIdx = {number % blockDim.x, number / blockDim.x % blockDim.y, number / blockDim.x / blockDim.y};
  if (_setjmp(scheduler)) return;
  if (started) _longjmp(thread.place, 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {thread.stack, 0, STACK};
  makecontext(&context, fiber, 0);
  setcontext(&context);
}

bool started[MOST_THREADS];

// Lets the lanes in a waiting thread's mask go on, if all have arrived.
bool release_lanes(int number, int count) {
  const Thread& first = threads[number];
  Thread* warp = threads + number / WARP * WARP;
  const unsigned mask = first.mask;
  if (!(mask >> number % WARP & 1)) fail("a lane is not in its own mask");
  for (int lane = 0; lane < WARP; ++lane) {
    if (!(mask >> lane & 1)) continue;
    if (warp + lane >= threads + count || warp[lane].state == DONE) fail("a mask names an inactive lane");
    if (warp[lane].state != IN_WARP || warp[lane].mask != mask || warp[lane].site != first.site) return false;
  }
  ++now;
  for (int lane = 0; lane < WARP; ++lane) {
    if (!(mask >> lane & 1)) continue;
    Thread& thread = warp[lane];
    thread.state = READY;
    if (thread.source < 0) {
      for (int other = 0; other < WARP; ++other)
        if (mask >> other & 1) thread.met[other] = now;
    } else if (mask >> thread.source & 1) {
      thread.received = warp[thread.source].offered;
    } else {
      fail("a shuffle reads an inactive lane");
    }
  }
  return true;
}

// Wakes whoever may go on, and says whether the block has finished.
__attribute__((noinline)) bool synchronise(int count) {
  if (_setjmp(scheduler)) return true;
  int done = 0, at_barrier = 0;
  bool woken = false;
  for (current = 0; current < count; ++current) {
    const Thread& thread = threads[current];
    if (thread.state == IN_WARP) woken |= release_lanes(current, count);
    done += thread.state == DONE;
    at_barrier += thread.state == AT_BARRIER && thread.site == threads[0].site;
  }
  if (woken || done == count) return !woken;
  if (at_barrier < count) fail("not every thread reaches the same barrier");
  last_barrier = ++now;
  for (int number = 0; number < count; ++number) threads[number].state = READY;
  return false;
}

void run_block(int count) {
  block_start = last_barrier = ++now;
  for (int number = 0; number < count; ++number) threads[number].state = READY, threads[number].trip = 0;
  do {
    for (int number = 0; number < count && !*failure; ++number) {
      Thread& thread = threads[number];
      if (!thread.stack) thread.stack = static_cast<char*>(malloc(STACK));
      if (thread.state != READY) continue;
      resume(number, started[number]);
      started[number] = true;
    }
  } while (!*failure && !synchronise(count));
}

bool is_ordered(const Touch& earlier, bool shared) {
  if (!earlier.time) return true;
  if (earlier.block != block) return shared;  // Each block has shared memory of its own.
  if (earlier.thread == current || earlier.time < last_barrier) return true;
  return earlier.thread / WARP == current / WARP && earlier.time < threads[current].met[earlier.thread % WARP];
}

void record(Region& region, long item, bool writes) {
  History*& page = region.pages[item / PAGE];
  if (!page) page = static_cast<History*>(calloc(PAGE, sizeof(History)));
  History& history = page[item % PAGE];
  const bool shared = &region == regions;
  bool ordered = is_ordered(history.written, shared);
  if (writes) ordered &= is_ordered(history.read, shared) && is_ordered(history.read_by_another, shared);
  if (!ordered) fail(shared ? "a race on shared memory" : "a race on device memory");
  if (shared && !writes && history.written.time < block_start) fail("shared memory is read before it is written");
  const bool another = history.read.thread != current || history.read.block != block;
  if (!writes && another && (!is_ordered(history.read, shared) || is_ordered(history.read_by_another, shared)))
    history.read_by_another = history.read;
  (writes ? history.written : history.read) = {block, now, current};
}

bool is_within(const char* at, long bytes, const void* start, size_t length) {
  return at >= static_cast<const char*>(start) && at + bytes <= static_cast<const char*>(start) + length;
}

// A device moves 16 bytes at most for each lane at a time.
void note(void* site, long region, char* at, long bytes) {
  auto& [lines, length, room, is_kept] = access_log;
  for (long done = 0; is_kept && done < bytes; done += 16) {
    if (length == room) lines = static_cast<Access*>(realloc(lines, (room = 2 * room + 1024) * sizeof(Access)));
    lines[length++] = {block, current, long(site) + done / 16, long(threads[current].trip), region,
                       long(at + done), bytes < 16 ? bytes : 16};
  }
}

void access(void* site, char* at, long bytes, bool writes) {
  if (current < 0) return;
  if (bytes <= 16 && reinterpret_cast<size_t>(at) % bytes) fail("a misaligned access");
  if (is_within(at, bytes, threads[current].stack, STACK)) return;
  const Triple* built_in[] = {&threadIdx, &blockIdx, &blockDim, &gridDim};
  for (const Triple* triple : built_in)
    if (is_within(at, bytes, triple, sizeof(Triple))) return;
  for (Region* region = regions; region < regions + region_count; ++region) {
    if (!is_within(at, bytes, region->start, region->bytes)) continue;
    note(site, region - regions, at, bytes);
    for (long offset = 0; offset < bytes; offset += region->itemsize)
      record(*region, (at + offset - region->start) / region->itemsize, writes);
    return;
  }
  fail("an access outside every array");
}

}  // namespace

extern "C" {

void __syncthreads() {
  threads[current].site = __builtin_return_address(0);
  wait(AT_BARRIER);
}

void __syncwarp(unsigned mask) {
  Thread& thread = threads[current];
  thread.site = __builtin_return_address(0), thread.mask = mask, thread.source = -1;
  wait(IN_WARP);
}

void emulated_shuffle(unsigned mask, void* value, int bytes, int source, int width, bool by_xor) {
  if (width < 1 || width > WARP || width & (width - 1)) fail("a shuffle's width is not a power of two");
  Thread& thread = threads[current];
  const int lane = current % WARP;
  thread.site = __builtin_return_address(0), thread.mask = mask;
  thread.source = by_xor ? lane ^ source : lane / width * width + source % width;
  memcpy(&thread.offered, value, bytes);
  wait(IN_WARP);
  memcpy(value, &thread.received, bytes);
}

// A loop holds the trip of the loops around it, and then its own count.
unsigned long emulated_trip() { return threads[current].trip; }
void emulated_next(unsigned long (*loop)[2]) { threads[current].trip = (*loop)[0] * 0x9e3779b97f4a7c15 + ++(*loop)[1]; }
void emulated_leave(unsigned long (*loop)[2]) { threads[current].trip = (*loop)[0]; }

int atomicMin(int* address, int value) {
  const int old = *address;
  *address = value < old ? value : old;
  return old;
}

#define HERE __builtin_return_address(0)
#define HOOKS(bytes)                                                    \
  void __tsan_read##bytes(char* at) { access(HERE, at, bytes, false); } \
  void __tsan_write##bytes(char* at) { access(HERE, at, bytes, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char* at, long bytes) { access(HERE, at, bytes, false); }
void __tsan_write_range(char* at, long bytes) { access(HERE, at, bytes, true); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}

// The accesses of the last launch, if it was asked to keep them.
long emulated_log_length() { return access_log.length; }
void emulated_copy_log(Access* to) { memcpy(to, access_log.lines, access_log.length * sizeof(Access)); }

// Returns what went wrong, or an empty string.
const char* emulated_launch(void (*kernel)(void**), void** given, const Triple* shape, Region* memory, int count,
                            bool keeps_log) {
  access_log.length = 0, access_log.is_kept = keeps_log;
  entry = kernel, arguments = given, regions = memory, region_count = count;
  gridDim = shape[0], blockDim = shape[1];
  *failure = 0, block = 0;
  auto pages = [](const Region& region) { return region.bytes / region.itemsize / PAGE + 1; };
  for (int n = 0; n < count; ++n) memory[n].pages = static_cast<History**>(calloc(pages(memory[n]), sizeof(History*)));
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x && !*failure; ++blockIdx.x, ++block)
        run_block(blockDim.x * blockDim.y * blockDim.z);
  for (int n = 0; n < count; ++n) {
    for (long page = 0; page < pages(memory[n]); ++page) free(memory[n].pages[page]);
    free(memory[n].pages);
  }
  if (*failure) memset(started, 0, sizeof started);  // The fibers stopped part of the way.
  current = -1;
  return failure;
}

}
