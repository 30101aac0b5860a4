// Command bench times the built binary against a real API server, beside the
// server's own floor, kubectl and Flux's apply library. docs/performance.md has the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

var (
	binary = flag.String("binary", "../bin/trueup", "the program to time")
	only   = flag.String("only", "reference", "a regular expression of the sections to run: reference, or those under wide/")
	apps   = flag.Int("apps", 200, "apps in the reference workloads, of five objects each")
	rounds = flag.Int("rounds", 3, "how often the floor and the two workloads take turns; the table has the medians")
	peers  = flag.Bool("peers", true, "also time kubectl and Flux's library, which take minutes from 1,000 apps up")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	*binary = must(filepath.Abs(*binary))
	check(os.Setenv("PATH", filepath.Join(sandbox.FindProjectRoot(), "..", ".tools", "bin")+string(filepath.ListSeparator)+os.Getenv("PATH")))
	wanted := must(regexp.Compile(*only))
	if wanted.MatchString("reference") {
		reference()
	}
	repositories(wanted)
	for _, s := range stresses {
		if wanted.MatchString("wide/" + s.name) {
			fmt.Printf("\n%s: %s\n", s.name, s.run())
		}
	}
}

// check ends the run on any fault, by way of the deferred calls that stop the servers.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// row prints a line of a Markdown table.
func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func header(cells ...string) {
	fmt.Println()
	row(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

func seconds(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}
