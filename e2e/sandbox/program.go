// Package sandbox runs a real control plane and a real Git remote on loopback,
// for the end-to-end tests and the demo.
package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// ErrNoProgram is a program that is not installed.
var ErrNoProgram = errors.New("is not installed")

// FindProgram finds a program in KUBEBUILDER_ASSETS, the project's .tools/bin or the PATH.
func FindProgram(name string) (string, error) {
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(FindProjectRoot(), ".tools", "bin")} {
		if found, err := exec.LookPath(filepath.Join(dir, name)); dir != "" && err == nil {
			return filepath.Abs(found)
		}
	}
	found, err := exec.LookPath(name)
	if err != nil {
		// Only root has sshd on its PATH.
		found, err = exec.LookPath("/usr/sbin/" + name)
	}
	if err != nil {
		return "", fmt.Errorf("%s %w; `make test` installs what it can, and KUBEBUILDER_ASSETS may name a directory that has it", name, ErrNoProgram)
	}
	return found, nil
}

// FindProjectRoot returns the nearest directory above the working one that has a go.mod.
func FindProjectRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// RunCommand runs a command to its end. An error holds what it wrote to stderr.
func RunCommand(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(command.Path), strings.Join(command.Args[1:], " "), err, stderr.String())
	}
	return string(out), err
}

// Process is a program that runs in the background.
type Process struct {
	// Log is the file that its output goes to.
	Log string
	// ChildPID, if set, is the id of the child that signals are meant for.
	ChildPID int
	command  *exec.Cmd
	ended    chan struct{}
}

// Start runs a program with extra environment variables, and appends its output to a file.
func Start(log string, env []string, program string, args ...string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &Process{Log: log, command: exec.CommandContext(context.Background(), program, args...), ended: make(chan struct{})}
	p.command.Stdout, p.command.Stderr, p.command.Env = out, out, append(os.Environ(), env...)
	p.command.SysProcAttr = detached()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait()
		close(p.ended)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// HasExited reports whether the process has exited.
func (p *Process) HasExited() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Stop sends a signal, waits for the end, and returns the exit code. It takes nil.
func (p *Process) Stop(signal syscall.Signal) int {
	if p == nil {
		return 0
	}
	p.Signal(signal)
	<-p.ended
	return p.command.ProcessState.ExitCode()
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if p.ChildPID == 0 {
		_ = p.command.Process.Signal(signal)
	} else if !p.HasExited() {
		_ = syscall.Kill(p.ChildPID, signal)
	}
}

func (p *Process) lastWords() string {
	log, _ := os.ReadFile(p.Log)
	return string(log[max(len(log)-2000, 0):])
}

// FindFreeAddress returns a loopback address on which nothing listens.
func FindFreeAddress() (string, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
