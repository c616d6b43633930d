/* A model whose outputs repeat what it was given, for FMI 2 or 3 (-DVERSION). Like a generated
   one, it keeps everything in globals, and only loading it anew clears them all. */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The value references, as in fmu_probe.py. The elements of an array follow one another. */
enum { U, GEAR = 2, BRAKE, MODE, TRIM, GAIN, X0, COUNT = 9, QUIT_AT, FAULT, A_ENDS, B_ENDS, ALL_END,
       OBS, REWARD = OBS + 12, STEPS, DONE_A, DONE_B, DONE, SLOTS };
enum { OK, DISCARD = 2, ERROR };
enum { INSTANTIATED, INITIALIZING, STEPPING };

static double v[SLOTS] = {[U + 1] = 0.5, [MODE] = 2, [GAIN] = 1, [X0] = 0.5, 0.25};
static double now, steps_ever;
static int phase;
static bool exists, ended;
static void (*logger)();

static char type_of(unsigned r) {
  if (r == GEAR || r == COUNT || r == STEPS || r == DONE_B) return 'i';
  if (r == BRAKE || r == DONE_A || r == DONE) return 'b';
  if (r == MODE) return VERSION == 2 ? 'i' : 'l';
  return r == TRIM && VERSION == 3 ? 'f' : 'd';
}

static int size_of(unsigned r) { return VERSION == 2 ? 1 : r == OBS ? 12 : r == U || r == X0 ? 2 : 1; }

static bool settable(unsigned r) { return r < GAIN ? phase != INSTANTIATED : phase != STEPPING; }

static bool reached(int slot) { return v[slot] && v[STEPS] == v[slot]; }

static void publish(void) {
  for (int i = 0; i <= COUNT; i++) v[OBS + i] = v[i];
  v[OBS + 10] = now, v[OBS + 11] = steps_ever;
  v[REWARD] = v[FAULT] == 1 && now ? NAN : v[GAIN] * v[U];
  v[DONE_A] = reached(A_ENDS), v[DONE_B] = reached(B_ENDS), v[DONE] = reached(ALL_END);
}

static int restart(void) { phase = INSTANTIATED, v[STEPS] = 0, ended = false; return OK; }
static void *create(void *log) { logger = log, restart(); return exists ? NULL : (exists = true, v); }
static int begin(void) { phase = STEPPING, publish(); return OK; }

static int step(double time, double seconds) {
  if (phase != STEPPING || ended || fabs(time - now) > 1e-9) return ERROR;
  if (v[FAULT] == 2) {
    if (VERSION == 2) logger(NULL, "probe", ERROR, "error", "The %s diverged.", "solver");
    else logger(NULL, ERROR, "error", "The solver diverged.");
    return ERROR;
  }
  if (v[FAULT] == 3) return DISCARD;
  now += seconds, v[STEPS]++, steps_ever++, ended = reached(QUIT_AT), publish();
  return ended && VERSION == 2 ? DISCARD : OK;
}

#define EACH_ELEMENT(code, allowed, statement) {                               \
    size_t k = 0;                                                              \
    for (size_t i = 0; i < n; i++) {                                           \
      if (type_of(r[i]) != code || !(allowed)) return ERROR;                   \
      for (int j = 0; j < size_of(r[i]); j++, k++) statement;                  \
    }                                                                          \
    return VERSION == 2 || k == count ? OK : ERROR;                            \
  }
#define ACCESS(fmi, Name, type, code)                                          \
  int fmi##Get##Name(void *c, unsigned *r, size_t n, type *x, size_t count)    \
    EACH_ELEMENT(code, true, x[k] = v[r[i] + j])                               \
  int fmi##Set##Name(void *c, unsigned *r, size_t n, type *x, size_t count)    \
    EACH_ELEMENT(code, settable(r[i]), v[r[i] + j] = x[k])

#if VERSION == 2 /* which has no fmi2Reset */
ACCESS(fmi2, Real, double, 'd') ACCESS(fmi2, Integer, int, 'i') ACCESS(fmi2, Boolean, int, 'b')
void *fmi2Instantiate(char *name, int kind, char *guid, char *uri, void **callbacks) {
  return create(callbacks[0]);
}
int fmi2SetupExperiment(void *c, int given, double tolerance, double start) { now = start; return OK; }
int fmi2EnterInitializationMode(void *c) { phase = INITIALIZING; return OK; }
int fmi2ExitInitializationMode(void *c) { return begin(); }
int fmi2DoStep(void *c, double time, double seconds) { return step(time, seconds); }
int fmi2GetBooleanStatus(void *c, int kind, int *value) { *value = ended; return OK; }
int fmi2Terminate(void *c) { return OK; }
void fmi2FreeInstance(void *c) { exists = false; }
#else
ACCESS(fmi3, Float64, double, 'd') ACCESS(fmi3, Float32, float, 'f') ACCESS(fmi3, Boolean, bool, 'b')
ACCESS(fmi3, Int32, int32_t, 'i') ACCESS(fmi3, Int64, int64_t, 'l')
void *fmi3InstantiateCoSimulation(char *name, char *token, char *path, bool visible, bool logging,
                                  bool events, bool early, void *r, size_t n, void *env, void *log) {
  return create(log);
}
int fmi3EnterInitializationMode(void *c, bool given, double tolerance, double start) {
  now = start, phase = INITIALIZING;
  return OK;
}
int fmi3ExitInitializationMode(void *c) { return begin(); }
int fmi3DoStep(void *c, double time, double seconds, bool final, bool *event, bool *terminate) {
  int status = step(time, seconds);
  *terminate = ended;
  return status;
}
int fmi3Reset(void *c) { return restart(); }
int fmi3Terminate(void *c) { return OK; }
void fmi3FreeInstance(void *c) { exists = false; }
#endif
