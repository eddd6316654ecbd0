from lidar_audit.cli import app

if __name__ == "__main__":
    app(prog_name="lidar-audit")
