package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

func (w *testEnv) newCoreClient() corev1client.CoreV1Interface {
	w.t.Helper()
	core, err := corev1client.NewForConfig(w.cluster.Config)
	require(w.t, err)
	return core
}

// ListEvents returns the agent's events that hold all the given texts, oldest
// first, each as "Reason Kind/name: message".
func (w *testEnv) ListEvents(texts ...string) []string {
	w.t.Helper()
	list, err := w.newCoreClient().Events("").List(w.t.Context(), metav1.ListOptions{FieldSelector: "source=" + w.name})
	require(w.t, err)
	var lines []string
	for _, e := range list.Items {
		line := fmt.Sprintf("%s %s/%s: %s", e.Reason, e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Message)
		if w.containsAll(line, texts) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (w *testEnv) containsAll(line string, texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, w.expand(text)) })
}

// WaitForEvent waits for an event that holds all the texts.
func (w *testEnv) WaitForEvent(texts ...string) {
	w.t.Helper()
	w.WaitUntilNoMismatch(func() string {
		if len(w.ListEvents(texts...)) == 0 {
			return fmt.Sprintf("no event has %q; there are:\n%s", texts, strings.Join(w.ListEvents(), "\n"))
		}
		return ""
	})
}

// ExpectEventCount waits for a number of such events, and fails if there are more.
// It goes by the log too, which is written before an event is sent.
func (w *testEnv) ExpectEventCount(count int, texts ...string) {
	w.t.Helper()
	w.WaitUntilNoMismatch(func() string {
		logged, sent := strings.Count(w.ReadLog(), " msg="+strings.Fields(texts[0])[0]), len(w.ListEvents(strings.Fields(texts[0])[0]))
		if got := w.ListEvents(texts...); len(got) < count || sent < logged && !strings.HasPrefix(texts[0], "Sync") && texts[0] != "PruneHeld" {
			return fmt.Sprintf("%d events have %q, want %d; there are:\n%s", len(got), texts, count, strings.Join(w.ListEvents(), "\n"))
		}
		return ""
	})
	if got := w.ListEvents(texts...); len(got) > count {
		w.t.Fatalf("%d events have %q, want %d:\n%s", len(got), texts, count, strings.Join(got, "\n"))
	}
}

// ExpectNoDrift fails if the agent has reported any drift.
func (w *testEnv) ExpectNoDrift() {
	w.t.Helper()
	w.ExpectEventCount(0, "Drift")
}

// WaitForLog waits for a log line that holds all the texts.
func (w *testEnv) WaitForLog(texts ...string) {
	w.t.Helper()
	w.WaitUntil(fmt.Sprintf("a log line with %q", texts), func() bool {
		return slices.ContainsFunc(strings.Split(w.ReadLog(), "\n"), func(line string) bool { return w.containsAll(line, texts) })
	})
}

// Fetch gets a path from the agent. The status is 0 if it does not answer.
func (w *testEnv) Fetch(path string) (int, string) {
	address := w.getAddress()
	if address == "" {
		return 0, ""
	}
	request, err := http.NewRequestWithContext(w.t.Context(), http.MethodGet, "http://"+address+path, nil)
	require(w.t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

// GetMetric sums the series that have all the labels, given as name=value. It is -1 if there is none.
func (w *testEnv) GetMetric(name string, labels ...string) float64 {
	_, text := w.Fetch("/metrics")
	var expected []string
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		expected = append(expected, fmt.Sprintf("%s=%q", key, value))
	}
	sum, found := 0.0, false
	for line := range strings.SplitSeq(text, "\n") {
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) && w.containsAll(line, expected) {
			_, sample, _ := strings.CutLast(line, " ")
			value, err := strconv.ParseFloat(sample, 64)
			require(w.t, err)
			sum, found = sum+value, true
		}
	}
	if !found {
		return -1
	}
	return sum
}

// WaitForMetric waits until GetMetric returns a value.
func (w *testEnv) WaitForMetric(want float64, name string, labels ...string) {
	w.t.Helper()
	w.WaitUntilNoMismatch(func() string {
		if got := w.GetMetric(name, labels...); got != want {
			return fmt.Sprintf("%s%q is %v, want %v", name, labels, got, want)
		}
		return ""
	})
}

// ListInventories reads the agent's inventories, by sync.
func (w *testEnv) ListInventories() map[string]inventory.Inventory {
	w.t.Helper()
	contents, err := inventory.NewStore(w.newCoreClient(), w.name, w.ns).Load(w.t.Context())
	require(w.t, err)
	inventories := map[string]inventory.Inventory{}
	for name, record := range contents.Records {
		if record.IsStored() {
			inventories[name] = record.Inventory()
		}
	}
	return inventories
}

// WaitForStatus waits until a sync's stored status has a state, and a message with all the texts.
func (w *testEnv) WaitForStatus(sync string, state inventory.State, texts ...string) {
	w.t.Helper()
	w.WaitUntilNoMismatch(func() string {
		if got := w.ListInventories()[sync].Status; got.State != state || !w.containsAll(got.Message, texts) {
			return fmt.Sprintf("%s is %s (%s), want %s with %q", sync, got.State, got.Message, state, texts)
		}
		return ""
	})
}

// ExpectAllSynced waits until there are syncs, and each is Synced.
func (w *testEnv) ExpectAllSynced() {
	w.t.Helper()
	w.WaitUntilNoMismatch(func() string {
		mismatch := "there is no inventory"
		for name, inv := range w.ListInventories() {
			mismatch = ""
			if inv.Status.State != inventory.Synced {
				return fmt.Sprintf("%s is %s: %s", name, inv.Status.State, inv.Status.Message)
			}
		}
		return mismatch
	})
}

// ListRequests returns what the server's audit log has from the agent, watches and the Lease aside.
func (w *testEnv) ListRequests() []sandbox.Request {
	w.t.Helper()
	requests, err := w.cluster.Audit.ListRequests(w.name)
	require(w.t, err)
	return slices.DeleteFunc(requests, func(r sandbox.Request) bool { return r.Verb == "watch" || r.ObjectRef.Resource == "leases" })
}

// RecordRequests returns the agent's requests from when it was quiet before an action until it is quiet after.
func (w *testEnv) RecordRequests(action func()) []sandbox.Request {
	w.t.Helper()
	before := w.quiet()
	action()
	after := w.quiet()
	return w.ListRequests()[before:after]
}

// quiet waits for some polls in which the agent makes no request, and returns how many it has made.
func (w *testEnv) quiet() int {
	w.t.Helper()
	for count := -1; ; w.WaitForPolls() {
		last := count
		count = len(w.ListRequests())
		if count == last || w.agent == nil || w.agent.HasExited() {
			return count
		}
	}
}

// writes lists the writes among requests, as "verb resource/name".
func writes(requests []sandbox.Request) []string {
	var lines []string
	for _, r := range requests {
		if r.IsWrite() {
			lines = append(lines, fmt.Sprintf("%s %s/%s", r.Verb, r.ObjectRef.Resource, r.ObjectRef.Name))
		}
	}
	return lines
}

// filterObjectRequests leaves out discovery, events and the agent's own state.
func (w *testEnv) filterObjectRequests(requests []sandbox.Request) []sandbox.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r sandbox.Request) bool {
		return r.ObjectRef.Resource == "" || r.ObjectRef.Resource == "events" || strings.HasPrefix(r.ObjectRef.Name, w.name+".")
	})
}

// ExpectWrites fails unless an action makes the agent write to managed objects in exactly these ways.
func (w *testEnv) ExpectWrites(action func(), want ...string) {
	w.t.Helper()
	got := writes(w.filterObjectRequests(w.RecordRequests(action)))
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("the agent wrote %q, want %q", got, want)
	}
}
