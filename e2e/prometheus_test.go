package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

// prometheus is a real one that scrapes the test environment's agent as the job trueup.
type prometheus struct {
	*testEnv
	address string
}

func (w *testEnv) StartPrometheus(ruleFile string) prometheus {
	w.t.Helper()
	program, err := sandbox.FindProgram("prometheus")
	require(w.t, err)
	dir := w.t.TempDir()
	writeFiles(w.t, dir, files{"config.yaml": fmt.Sprintf(
		"{global: {scrape_interval: 500ms, evaluation_interval: 500ms}, rule_files: [%q], scrape_configs: [{job_name: trueup, static_configs: [{targets: [%q]}]}]}",
		ruleFile, w.getAddress())})
	process, err := sandbox.Start(filepath.Join(dir, "log"), nil, program,
		"--config.file", filepath.Join(dir, "config.yaml"), "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", "127.0.0.1:0")
	require(w.t, err)
	w.t.Cleanup(func() { process.Stop(syscall.SIGKILL) })

	p := prometheus{testEnv: w}
	w.WaitUntil("Prometheus to listen", func() bool {
		p.address = listeningAddress(process.PID())
		return p.address != ""
	})
	w.WaitUntil("the first scrape", func() bool { return len(p.Query("trueup_leader")) > 0 })
	return p
}

// listeningAddress finds a process's port, as older versions of Prometheus do not log the one that they got.
func listeningAddress(pid int) string {
	table, _ := os.ReadFile("/proc/net/tcp")
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, row := range regexp.MustCompile(`0100007F:(\w+) \S+ 0A(?: +\S+){5} +(\d+)`).FindAllStringSubmatch(string(table), -1) {
		if slices.ContainsFunc(descriptors, func(fd string) bool {
			target, _ := os.Readlink(fd)
			return target == "socket:["+row[2]+"]"
		}) {
			var port int
			_, _ = fmt.Sscanf(row[1], "%X", &port)
			return fmt.Sprint("127.0.0.1:", port)
		}
	}
	return ""
}

// Query returns the labels of each series, sorted and as text.
func (p prometheus) Query(expression string) []string {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(expression), nil)
	require(p.t, err)
	response, err := http.DefaultClient.Do(request)
	require(p.t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable {
		return nil
	}
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if require(p.t, json.NewDecoder(response.Body).Decode(&answer)); answer.Error != "" {
		p.t.Fatalf("%s: %s", expression, answer.Error)
	}
	var series []string
	for _, result := range answer.Data.Result {
		delete(result.Metric, "__name__")
		delete(result.Metric, "alertstate")
		series = append(series, strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(result.Metric), "map["), "]"))
	}
	return slices.Sorted(slices.Values(series))
}

// ExpectFiring waits until exactly these alerts fire.
func (p prometheus) ExpectFiring(want ...string) {
	p.t.Helper()
	p.WaitUntilNoMismatch(func() string {
		if got, want := strings.Join(p.Query(`ALERTS{alertstate="firing"}`), "\n"), p.expand(strings.Join(want, "\n")); got != want {
			return fmt.Sprintf("these alerts fire:\n%s\nwant:\n%s", got, want)
		}
		return ""
	})
}

const (
	overwrittenAlert = "alertname:TrueupDriftOverwritten by:hand job:trueup kind:Deployment namespace:trueup-system object_name:web object_namespace:$NS severity:warning sync:app"
	preservedAlert   = "alertname:TrueupDriftPreserved by:hand job:trueup kind:Deployment namespace:trueup-system object_name:web object_namespace:$NS severity:warning sync:app type:added"
)

func shippedRules() string {
	return filepath.Join(sandbox.FindProjectRoot(), "config/monitoring/alerts.yaml")
}

// Edit runs kubectl edit, with an editor that makes one substitution.
func (w *testEnv) Edit(ref, old, replacement string) {
	w.t.Helper()
	writeFiles(w.t, w.dir, files{"edit.sh": fmt.Sprintf(`sed 's/%s/%s/' "$1" >"$1.new" && mv "$1.new" "$1"`, old, replacement)})
	_, err := run(w.t, []string{"KUBE_EDITOR=sh " + filepath.Join(w.dir, "edit.sh"), "KUBECONFIG=" + w.cluster.Kubeconfig, "KUBECACHEDIR=" + w.dir},
		"kubectl", "edit", "--namespace", w.ns, ref)
	require(w.t, err)
}

func TestShippedAlertsFireOnHandEditsOnly(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, merged(web("1"), files{"app/c.yaml": configMap("c", "k: v")}))
	p := w.StartPrometheus(shippedRules())
	w.Patch("cert-manager", "configmap/c", "metadata: {annotations: {example.com/seen: 'yes'}}")
	w.WaitUntil("a scrape of the controller's annotation", func() bool { return len(p.Query(`trueup_drift_fields{by="controller"}`)) == 1 })

	w.Edit("deploy/web", "web:1", "web:hot")
	p.ExpectFiring(overwrittenAlert)
	w.RunKubectl("set", "env", "deploy/web", "DEBUG=1")
	p.ExpectFiring(overwrittenAlert, preservedAlert)

	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	text, err := os.ReadFile("../config/monitoring/dashboard.json")
	require(t, err)
	require(t, json.Unmarshal(text, &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expression := strings.NewReplacer("$job", "trueup", "$sync", ".*", "$__rate_interval", "1m").Replace(target.Expr)
			w.WaitUntil("data for "+panel.Title, func() bool { return len(p.Query(expression)) > 0 })
		}
	}
	if len(dashboard.Panels) == 0 {
		t.Error("the dashboard has no panel")
	}

	w.RunKubectl("set", "env", "deploy/web", "DEBUG-")
	p.ExpectFiring(overwrittenAlert)
}

func TestEditBeforeTheFirstScrapeFiresAndResolves(t *testing.T) {
	t.Parallel()
	// Ten minutes are too long to wait, so these are the chart's rules with a shorter time.
	var rule struct{ Spec json.RawMessage }
	require(t, yaml.Unmarshal([]byte(mustRun(t, "helm", "template", "trueup", chart, "--namespace", "trueup-system", "--show-only", "templates/prometheusrule.yaml",
		"--set", "sources[0].url=https://git.example.com/a,syncs[0].path=a,prometheusRule.enabled=true,prometheusRule.overwrittenSeconds=40")), &rule))
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	writeFiles(t, w.dir, files{"rules.json": string(rule.Spec)})

	w.Edit("deploy/web", "web:1", "web:hot")
	w.WaitForEvent("DriftOverwritten", "kubectl-edit")
	p := w.StartPrometheus(filepath.Join(w.dir, "rules.json"))
	p.ExpectFiring(overwrittenAlert)
	p.ExpectFiring()
}

func TestEveryAlertHasARuleTestAndARunbook(t *testing.T) {
	t.Parallel()
	read := func(file string) string {
		text, err := os.ReadFile(file)
		require(t, err)
		return string(text)
	}
	rules, tests, runbook := read(shippedRules()), read("testdata/alerts_test.yaml"), read("../docs/operations.md")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	for _, alert := range alerts {
		expectText(t, rules, "/docs/operations.md#"+strings.ToLower(alert[1])+"\n")
		if !strings.Contains(tests, `ALERTS{alertname="`+alert[1]+`"`) || !strings.Contains(runbook, "\n### "+alert[1]+"\n") {
			t.Errorf("%s lacks a test in which it fires, or its section of the runbook", alert[1])
		}
	}
	if sections := strings.Count(runbook, "\n### Trueup"); sections != len(alerts) {
		t.Errorf("the runbook has %d alerts, and the rules %d", sections, len(alerts))
	}
	mustRun(t, "promtool", "test", "rules", "e2e/testdata/alerts_test.yaml")
}
