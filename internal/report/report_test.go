package report

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

func TestOnlyNumbersBooleansAndImagesAreShown(t *testing.T) {
	for _, c := range []struct {
		kind, path string
		value      any
		want       bool
	}{
		{"Deployment", "spec.replicas", int64(2), true},
		{"Deployment", "spec.paused", true, true},
		{"Deployment", "spec.initContainers[name=a].image", "web:1", true},
		{"Deployment", "spec.containers[name=a].env[name=PIN].value", "1234", false},
		{"Deployment", "spec.containers[name=a].args", []any{"--pw"}, false},
		{"ConfigMap", "data.image", "web:1", false},
		{"Secret", "immutable", true, false},
	} {
		if _, got := formatValue(object.ID{Kind: c.kind}, field.MustParse(c.path), c.value); got != c.want {
			t.Errorf("%s of a %s is shown: %t", c.path, c.kind, got)
		}
	}
}

func TestDriftSeriesAreCappedAndTheRestSummed(t *testing.T) {
	conflict := driftSeries{sync: "z", kind: "Secret", name: "z", action: "fail", by: "controller"}
	edit := driftSeries{sync: "z", kind: "Secret", name: "z", action: "preserve", by: "hand"}
	standing := map[driftSeries]int{conflict: 1, edit: 1}
	for i := range 2 * maxDriftSeries {
		standing[driftSeries{sync: "a", kind: "ConfigMap", name: fmt.Sprint(i), action: "preserve", by: "controller"}] = 2
	}
	capped, total := capSeries(standing), 0
	for _, fields := range capped {
		total += fields
	}
	if len(capped) != maxDriftSeries+1 || total != 4*maxDriftSeries+2 || capped[conflict] != 1 || capped[edit] != 1 {
		t.Errorf("%d series with %d fields", len(capped), total)
	}
}

func TestEveryMetricIsInTheDocsWithItsLabels(t *testing.T) {
	docs, err := os.ReadFile("../../docs/reporting.md")
	if err != nil {
		t.Fatal(err)
	}
	descriptions := make(chan *prometheus.Desc, 1000)
	NewMetrics().registry.Describe(descriptions)
	close(descriptions)
	ours, found := regexp.MustCompile(`fqName: "(trueup_\w+)".*variableLabels: \{(.*)\}\}`), 0
	for description := range descriptions {
		if match := ours.FindStringSubmatch(description.String()); match != nil {
			found++
			if row := fmt.Sprintf("| `%s` | `%s` |", match[1], strings.ReplaceAll(match[2], ",", "`, `")); !strings.Contains(string(docs), strings.Replace(row, " `` ", " ", 1)) {
				t.Errorf("the docs lack the row %s", row)
			}
		}
	}
	if rows := strings.Count(string(docs), "\n| `trueup_"); rows != found {
		t.Errorf("the docs have %d metrics, and the agent %d", rows, found)
	}
}
