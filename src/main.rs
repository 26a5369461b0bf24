fn main() -> std::process::ExitCode {
    parkwatch::cli::main()
}
