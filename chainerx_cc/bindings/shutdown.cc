// Before 3.14, Python ends a daemon thread that wants the GIL at exit by unwinding its stack. Our destructors would
// then release Python objects without the GIL, and a noexcept frame would abort. That can start inside any call into
// Python, so it is stopped where all unwinding passes: the linker sends this module's frames here (--wrap, in
// CMakeLists.txt). The thread sleeps until the process ends, as it does in later versions of Python.

#ifdef __linux__

#include <unistd.h>
#include <unwind.h>

extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action, _Unwind_Exception_Class, _Unwind_Exception*,
                                                _Unwind_Context*);

[[gnu::used]] _Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                              _Unwind_Exception_Class kind,
                                                              _Unwind_Exception* exception, _Unwind_Context* context) {
  while (actions & _UA_FORCE_UNWIND) pause();
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}
}

#endif
