// What CUDA gives a kernel, for g++. It includes nothing, so that a kernel compiles quickly.

#define __global__
#define __device__ static __attribute__((always_inline))  // Each use is a place of its own.
#define __shared__ static __attribute__((section("emulated_shared")))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)

struct Triple { unsigned x, y, z; };

extern "C" {
extern Triple threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
void __syncwarp(unsigned mask);
unsigned long emulated_trip();
void emulated_next(unsigned long (*loop)[2]), emulated_leave(unsigned long (*loop)[2]);
int atomicMin(int* address, int value);
void emulated_shuffle(unsigned mask, void* value, int bytes, int source, int width, bool by_xor);

#define UNARY(name) double name(double); float name##f(float);
#define BINARY(name) double name(double, double); float name##f(float, float);
UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10)
UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh)
UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(floor) UNARY(ceil)
UNARY(trunc) UNARY(rint) UNARY(fabs) UNARY(erf) UNARY(erfc)
BINARY(hypot) BINARY(atan2) BINARY(pow) BINARY(fmod) BINARY(copysign)
double fma(double, double, double);
float fmaf(float, float, float);
#undef UNARY
#undef BINARY
}

// Threads run one after another here. Counting trips shows which accesses a warp makes together.
#define COUNTED(loop)                                                                            \
  if (__attribute__((cleanup(emulated_leave))) unsigned long _trips[2] = {emulated_trip()}; true) \
    loop if (emulated_next(&_trips); true)
#define for(...) COUNTED(for (__VA_ARGS__))
#define while(...) COUNTED(while (__VA_ARGS__))

#define __float_as_int(x) __builtin_bit_cast(int, float(x))
#define __int_as_float(x) __builtin_bit_cast(float, int(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, double(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int flip, int width) {
  static_assert(sizeof(T) >= 4, "CUDA shuffles nothing narrower than an int");
  emulated_shuffle(mask, &value, sizeof(T), flip, width, true);
  return value;
}

template <class T> static T __shfl_sync(unsigned mask, T value, int lane, int width) {
  static_assert(sizeof(T) >= 4, "CUDA shuffles nothing narrower than an int");
  emulated_shuffle(mask, &value, sizeof(T), lane, width, false);
  return value;
}

namespace emulated {

// The type of a parameter, in the letters of NumPy's type codes. "P" is any pointer.
template <class T> constexpr char code = 'P';
template <> constexpr char code<bool> = '?';
template <> constexpr char code<signed char> = 'b';
template <> constexpr char code<short> = 'h';
template <> constexpr char code<int> = 'i';
template <> constexpr char code<long long> = 'q';
template <> constexpr char code<unsigned char> = 'B';
template <> constexpr char code<unsigned short> = 'H';
template <> constexpr char code<unsigned> = 'I';
template <> constexpr char code<unsigned long long> = 'Q';
template <> constexpr char code<float> = 'f';
template <> constexpr char code<double> = 'd';
template <class T> constexpr char element = ' ';
template <class T> constexpr char element<T*> = code<T>;
template <class T> constexpr char element<const T*> = code<T>;

template <class... T> struct Parameters {
  static constexpr char codes[] = {code<T>..., '/', element<T>..., 0};

  template <int... PLACE> __attribute__((no_sanitize_thread))
  static void call(void (*kernel)(T...), void** arguments) {
    kernel(*static_cast<T*>(arguments[PLACE])...);
  }
  static void launch(void (*kernel)(T...), void** arguments) {
    call<__integer_pack(int(sizeof...(T)))...>(kernel, arguments);
  }
};
template <class... T> Parameters<T...> parameters_of(void (*)(T...));

}  // namespace emulated

#define EMULATED_ENTRY(kernel)                                                                  \
  extern "C" void kernel##_entry(void** arguments) {                                            \
    decltype(emulated::parameters_of(kernel))::launch(kernel, arguments);                       \
  }                                                                                             \
  extern "C" const char* kernel##_types() { return decltype(emulated::parameters_of(kernel))::codes; }

__shared__ __attribute__((used)) char emulated_first_shared_byte;
extern "C" {
extern __attribute__((visibility("hidden"))) char __start_emulated_shared[], __stop_emulated_shared[];
char* emulated_shared_start() { return __start_emulated_shared; }
char* emulated_shared_stop() { return __stop_emulated_shared; }
}
