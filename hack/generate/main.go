// Command generate writes the chart's values schema from the Go types, and the
// plain manifests, alert rules and dashboard in config/ from the chart.
// With -check it only says which of them are out of date.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

const (
	chart  = "charts/trueup"
	notice = "# Made from charts/trueup by `make generate`.\n"
)

var onlyCheck = flag.Bool("check", false, "write nothing, and fail if a file is out of date")

func main() {
	log.SetFlags(0)
	flag.Parse()
	check(os.Chdir(sandbox.FindProjectRoot()))

	write(chart+"/values.schema.json", valuesSchema())
	for _, name := range []string{"serviceaccount", "rbac", "deployment", "service"} {
		write("config/base/"+name+".yaml", []byte(notice+template(name)))
	}
	var rule struct {
		Spec map[string][]any `json:"spec"`
	}
	check(yaml.Unmarshal([]byte(template("prometheusrule")), &rule))
	alerts, err := yaml.Marshal(rule.Spec)
	check(err)
	write("config/monitoring/alerts.yaml", append([]byte(notice), alerts...))
	dashboard, err := os.ReadFile(chart + "/files/dashboard.json")
	check(err)
	write("config/monitoring/dashboard.json", dashboard)
}

var helmOnly = regexp.MustCompile(`(?m)^(# Source: .*| *app.kubernetes.io/managed-by: Helm|)\n`)

// template returns what one of the chart's templates gives in a default release.
func template(name string) string {
	helm, err := sandbox.FindProgram("helm")
	check(err)
	out, err := sandbox.RunCommand(exec.CommandContext(context.Background(), helm, "template", "trueup", chart, //nolint:gosec // The arguments are fixed.
		"--namespace", "trueup-system", "--show-only", "templates/"+name+".yaml",
		"--set", "sources[0].url=https://git.example.com/deploy.git,syncs[0].path=.,prometheusRule.enabled=true"))
	check(err)
	return strings.TrimPrefix(helmOnly.ReplaceAllString(out, ""), "---\n")
}

func write(file string, content []byte) {
	if !*onlyCheck {
		check(os.WriteFile(file, content, 0o644)) //nolint:gosec // It is source code.
	} else if stored, _ := os.ReadFile(file); !bytes.Equal(stored, content) { //nolint:gosec // The names are fixed.
		check(fmt.Errorf("%s is out of date; run make generate", file))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
