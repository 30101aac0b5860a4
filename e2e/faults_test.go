package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// faultInjector pushes random commits while things go wrong, and checks the cluster after each.
type faultInjector struct {
	*testEnv
	random *rand.Rand
	proxy  *proxy

	// declared is what Git has, by name; uids and tuned are what the cluster must keep.
	declared map[string]declaration
	uids     map[string]string
	tuned    map[string]string
	counter  int
	// needsApproval is whether the fault loses an inventory, and so holds the deletions.
	needsApproval bool
	// dataUIDs are those of the objects that no fault may delete, by reference.
	dataUIDs map[string]string
	namesake *testEnv
}

type declaration struct{ dir, value string }

var outageFaults = map[string]func(*faultInjector){
	"SIGKILL before a write": func(s *faultInjector) { s.killAtWrite(false) },
	"SIGKILL after a write":  func(s *faultInjector) { s.killAtWrite(true) },
	"API server restarted":   (*faultInjector).restartAPIServer,
	"429": func(s *faultInjector) {
		s.failRequests(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "slow down", http.StatusTooManyRequests)
		})
	},
	"500": func(s *faultInjector) {
		s.failRequests(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			http.Error(w, "oops", http.StatusInternalServerError)
		})
	},
	"reply lost": func(s *faultInjector) {
		s.failRequests(func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		})
	},
	"watches dropped": (*faultInjector).dropWatches,
	"Git down":        func(s *faultInjector) { s.failGit(gitDown) },
	"Git hung": func(s *faultInjector) {
		s.failGit(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	},
	"Git cut off":        func(s *faultInjector) { s.failGit(s.truncateResponse(s.random.Float64())) },
	"cache deleted":      func(s *faultInjector) { s.damageCache(os.Remove) },
	"cache corrupt":      func(s *faultInjector) { s.damageCache(s.corrupt) },
	"cache out of space": (*faultInjector).fillCache,
	"inventory deleted":  (*faultInjector).deleteInventory,
	"inventory garbled":  (*faultInjector).corruptInventory,
}

func TestFaults(t *testing.T) {
	t.Parallel()
	s := &faultInjector{
		testEnv: newTestEnv(t, private(true), "syncs: [{path: 'apps/*', namespace: $NS, timeout: 24h}]\nrules: [{fields: [data.tuned], onUpdate: preserve}]"),
		random:  seeded(t, 0), declared: map[string]declaration{}, uids: map[string]string{}, tuned: map[string]string{}, dataUIDs: map[string]string{},
	}
	s.interval, s.proxy = "50ms, timeout: 2s", s.StartProxy()
	s.Push(merged(dataFiles, files{"apps/a/keep.yaml": configMap("keep-a", ""), "apps/b/keep.yaml": configMap("keep-b", "")}))
	s.commit()
	s.Start()
	s.createData()
	s.verify()

	faults := listFaults()
	names, counts := slices.Sorted(maps.Keys(faults)), map[string]int{}
	for i := range envNumber(t, "TRUEUP_FAULTS", len(faults)) {
		if i%len(names) == 0 {
			s.random.Shuffle(len(names), func(a, b int) { names[a], names[b] = names[b], names[a] })
		}
		name := names[i%len(names)]
		t.Logf("fault %d: %s", i+1, name)
		s.tune()
		faults[name](s)
		s.verify()
		counts[name]++
	}
	t.Logf("survived %v", counts)
}

func TestStartupRetriesTransientErrors(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	var spoilt atomic.Int64
	w.StartProxy().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/secrets") && spoilt.Add(1) <= 3 {
			http.Error(rw, "oops", http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.Deploy(web("1"))
	w.ExpectField("deployment/web", image, "web:1")
}

func (s *faultInjector) pickName() string {
	return pick(s.random, slices.Sorted(maps.Keys(s.declared))...)
}

// commit pushes a creation, a change, a move and a deletion, and does not wait.
func (s *faultInjector) commit() {
	const size = 12
	changes := files{}
	put := func(name string, d declaration) {
		if old, found := s.declared[name]; found {
			changes[old.dir+name+".yaml"] = gone
			delete(s.declared, name)
		}
		if d.dir != "" {
			s.declared[name], changes[d.dir+name+".yaml"] = d, configMap(name, "tuned: git, k: "+d.value)
		}
	}
	fresh := func() string {
		s.counter++
		return fmt.Sprint("v", s.counter)
	}
	if len(s.declared) > 0 {
		for range 1 + s.random.IntN(2) {
			put(s.pickName(), declaration{})
		}
		for range 3 {
			put(s.pickName(), declaration{pick(s.random, "apps/a/", "apps/b/"), fresh()})
		}
	}
	for len(s.declared) < size {
		put("c-"+fresh(), declaration{pick(s.random, "apps/a/", "apps/b/"), fresh()})
	}
	s.PushOnly(changes)
}

// tune makes one edit that must be preserved from now on.
func (s *faultInjector) tune() {
	name := s.pickName()
	s.counter++
	s.tuned[name] = fmt.Sprint("hand", s.counter)
	s.Patch("kubectl-edit", "configmap/"+name, "data: {tuned: "+s.tuned[name]+"}")
}

// injectDrift makes one edit that must be undone.
func (s *faultInjector) injectDrift() {
	s.Patch("kubectl-edit", "configmap/"+s.pickName(), "data: {k: vandalised}")
}

func (s *faultInjector) verify() {
	s.t.Helper()
	s.WaitForRevision()
	s.WaitUntilNoMismatch(func() string {
		for name, inv := range s.ListInventories() {
			if inv.Status.State == inventory.Held && s.needsApproval {
				// The command fails if a hold has changed meanwhile, and is then run again.
				s.RunTrueup("approve", name)
			}
		}
		return s.findMismatch()
	})
	s.needsApproval = false
	s.expectDataIntact()
}

func (s *faultInjector) findMismatch() string {
	s.t.Helper()
	live := map[string]bool{}
	for _, u := range s.List("configmap", "trueup.dev/agent") {
		name, d := u.GetName(), s.declared[u.GetName()]
		live[name] = true
		switch tuned := fieldOf(&u, "data.tuned"); {
		case strings.HasPrefix(name, "keep-"):
		case d.dir == "":
			return name + " is an orphan"
		case s.uids[name] != "" && s.uids[name] != string(u.GetUID()):
			s.t.Fatalf("%s was deleted and created again", name)
		case tuned != s.tuned[name] && (s.tuned[name] != "" || tuned != "git"):
			s.t.Fatalf("%s lost its preserved value %q to %q", name, s.tuned[name], tuned)
		case fieldOf(&u, "data.k") != d.value || u.GetLabels()["trueup.dev/sync"] != strings.ReplaceAll(strings.TrimSuffix(d.dir, "/"), "/", "-"):
			return fmt.Sprintf("%s is %v in %v, want %+v", name, u.Object["data"], u.GetLabels(), d)
		default:
			s.uids[name] = string(u.GetUID())
		}
	}
	entries := 0
	for name, inv := range s.ListInventories() {
		if inv.Status.State != inventory.Synced {
			return fmt.Sprintf("%s is %+v", name, inv.Status)
		}
		if entries += len(inv.Entries); name == "apps-data" {
			continue
		}
		for id, entry := range inv.Entries {
			if !live[id.Name] || entry.UID == "" || (len(entry.Drift) == 1) != (s.tuned[id.Name] != "") {
				return fmt.Sprintf("%s records %+v", name, entry)
			}
		}
	}
	if objectCount, entryCount := len(s.declared)+3, len(s.declared)+2+len(dataFiles); len(live) != objectCount || entries != entryCount {
		return fmt.Sprintf("there are %d ConfigMaps and %d entries, expected %d and %d", len(live), entries, objectCount, entryCount)
	}
	return ""
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/events") && !strings.Contains(r.URL.Path, "/leases")
}

// killAtWrite kills the agent at one of a push's writes, and sometimes pushes again before the restart.
func (s *faultInjector) killAtWrite(landed bool) {
	var left atomic.Int64
	left.Store(1 + s.random.Int64N(13))
	agent := s.agent
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// The revision is a push's last write.
		if !isWrite(r) || left.Add(-1) != 0 && !strings.HasSuffix(r.URL.Path, ".source.main") {
			next.ServeHTTP(w, r)
			return
		}
		if landed {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		agent.Stop(syscall.SIGKILL)
	})
	s.commit()
	s.WaitUntil("the kill", agent.HasExited)
	s.proxy.Intercept(nil)
	if s.random.IntN(2) == 0 {
		s.commit()
	}
	s.Launch()
}

func (s *faultInjector) restartAPIServer() {
	s.injectDrift()
	var once atomic.Bool
	killed := make(chan struct{})
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if r.Method == http.MethodDelete && !once.Swap(true) {
			s.cluster.KillAPIServer()
			close(killed)
		}
	})
	s.commit()
	<-killed
	s.proxy.Intercept(nil)
	require(s.t, s.cluster.StartAPIServer())
}

// failRequests spoils a few of the requests that a push and an edit cause.
func (s *faultInjector) failRequests(fail sandbox.Interceptor) {
	spoilt := map[int64]bool{}
	for range 3 {
		spoilt[1+s.random.Int64N(12)] = true
	}
	var count atomic.Int64
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !r.URL.Query().Has("watch") && spoilt[count.Add(1)] {
			fail(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	s.injectDrift()
	s.commit()
	s.WaitForRevision()
	s.proxy.Intercept(nil)
}

// dropWatches leaves the agent blind while a push and edits happen.
func (s *faultInjector) dropWatches() {
	expired := s.random.IntN(2) == 0
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case !r.URL.Query().Has("watch"):
			next.ServeHTTP(w, r)
		case expired:
			fmt.Fprint(w, `{"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}`)
		}
	})
	s.proxy.server.CloseClientConnections()
	s.injectDrift()
	s.tune()
	s.commit()
	s.WaitForRevision()
	s.proxy.Intercept(nil)
}

func (s *faultInjector) failGit(fail sandbox.Interceptor) {
	failures := strings.Count(s.ReadLog(), "msg=SyncFailed source=main")
	s.remote.Intercept(fail)
	s.injectDrift()
	s.WaitUntil("the edit to be undone", func() bool { return s.findMismatch() == "" })
	s.commit()
	s.WaitUntil("the poll to fail", func() bool { return strings.Count(s.ReadLog(), "msg=SyncFailed source=main") > failures })
	s.remote.Intercept(nil)
}

func (s *faultInjector) truncateResponse(share float64) sandbox.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			next.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		next.ServeHTTP(whole, r)
		// The pack ends before the last few hundred bytes of progress messages.
		_, _ = w.Write(whole.Body.Bytes()[:int(share*0.7*float64(whole.Body.Len()))])
	}
}

func (s *faultInjector) corrupt(file string) error {
	content, err := os.ReadFile(file)
	if err != nil || len(content) == 0 {
		return err
	}
	if at := s.random.IntN(len(content)); s.random.IntN(2) == 0 {
		content = content[:at]
	} else {
		content[at] ^= 0xff
	}
	_ = os.Chmod(file, 0o600)
	return os.WriteFile(file, content, 0o600)
}

// damageCache spoils some or all of the cache's files, under a running agent or between two.
func (s *faultInjector) damageCache(harm func(file string) error) {
	stopped, share := s.random.IntN(2) == 0, pick(s.random, 0.2, 1)
	if stopped {
		s.Stop()
	}
	require(s.t, filepath.WalkDir(s.CacheDir(), func(file string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && s.random.Float64() < share {
			err = harm(file)
		}
		return err
	}))
	s.commit()
	if stopped {
		s.Launch()
	}
}

// fillCache lets no file grow, as on a full disk.
func (s *faultInjector) fillCache() {
	limit := func(size string) {
		program, err := sandbox.FindProgram("prlimit")
		require(s.t, err)
		_, err = sandbox.RunCommand(exec.CommandContext(s.t.Context(), program, "--pid", fmt.Sprint(s.agent.PID()), "--fsize="+size+":"))
		require(s.t, err)
	}
	events := len(s.ListEvents("SyncFailed", "give cacheDir a writable place with room"))
	limit(fmt.Sprint(s.random.IntN(100)))
	s.commit()
	s.WaitUntil("the fetch to fail", func() bool {
		return len(s.ListEvents("SyncFailed", "give cacheDir a writable place with room")) > events
	})
	limit("unlimited")
}

func (s *faultInjector) pickInventory() string {
	return "configmap/$NS.inventory." + pick(s.random, "apps-a", "apps-b")
}

func (s *faultInjector) deleteInventory() {
	if s.random.IntN(2) == 0 {
		s.Delete(s.pickInventory())
		s.commit()
		return
	}
	s.Stop()
	s.Delete(s.pickInventory())
	s.commit()
	s.needsApproval = true
	s.Launch()
}

// corruptInventory expects the sync to stop and the inventory to be left alone, until it is deleted.
func (s *faultInjector) corruptInventory() {
	ref, stopped := s.pickInventory(), s.random.IntN(2) == 0
	s.verify()
	if stopped {
		s.Stop()
	}
	text := []byte(s.GetField(ref, inventoryText))
	garbled := string(pick(s.random, text[:s.random.IntN(len(text)-2)], bytes.Replace(text, []byte(`"format": 2`), []byte(`"format": 99`), 1)))
	failures := strings.Count(s.ReadLog(), "cannot read the inventory")
	s.Patch("kubectl-edit", ref, fmt.Sprintf("data: {inventory.json: %q}", garbled))
	s.commit()
	if stopped {
		s.needsApproval = true
		s.Launch()
	}
	s.WaitUntil("the sync to stop", func() bool { return strings.Count(s.ReadLog(), "cannot read the inventory") > failures })
	s.WaitForRevision()
	s.ExpectField(ref, inventoryText, garbled)
	s.Delete(ref)
}
